use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::NamedTempFile;

use super::{Folder, Listed, Upload};

const UNFINISHED: &str = ".consort-unfinished-";
/// An unfinished file that has not grown for this long was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

pub(super) struct Directory(PathBuf);

impl Directory {
    pub fn new(path: &str) -> Self {
        Self(if path.is_empty() { "." } else { path }.into())
    }

    fn remove_abandoned(&self) -> io::Result<()> {
        for Listed { name, .. } in self.list()?.iter().filter(|it| it.name.starts_with(UNFINISHED))
        {
            let age = fs::metadata(self.0.join(name))?.modified()?.elapsed();
            if age.is_ok_and(|age| age > ABANDONED_AFTER) {
                self.remove(name)?;
            }
        }
        Ok(())
    }
}

impl Folder for Directory {
    fn list(&self) -> io::Result<Vec<Listed>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            match fs::metadata(entry.path()) {
                Ok(metadata) if metadata.is_file() => {
                    let name = entry.file_name().to_string_lossy().into();
                    files.push(Listed { name, bytes: metadata.len() });
                }
                Ok(_) => {}
                // Another backup has just renamed or pruned it.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(files)
    }

    fn open(&self, name: &str) -> io::Result<(Box<dyn Read>, u64)> {
        let file = File::open(self.0.join(name))?;
        let bytes = file.metadata()?.len();
        Ok((Box::new(file), bytes))
    }

    fn existing(&self, name: &str) -> io::Result<Option<Box<dyn Read>>> {
        let path = self.0.join(name);
        match fs::metadata(&path) {
            Ok(metadata) if metadata.is_file() => Ok(Some(Box::new(File::open(path)?))),
            Ok(_) => Err(io::Error::other("it exists and is not a backup, so it was left alone")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn Upload>> {
        fs::create_dir_all(&self.0)?;
        // Another user's leftovers are no reason to go without a backup.
        self.remove_abandoned().ok();
        // A backup holds every znode, whatever its ACL. The group is for Kubernetes' `fsGroup`.
        let private = Permissions::from_mode(0o640);
        let file = tempfile::Builder::new()
            .prefix(UNFINISHED)
            .permissions(private)
            .tempfile_in(&self.0)?;
        Ok(Box::new(Unfinished { file, dir: self.0.clone(), name: name.into() }))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }
}

struct Unfinished {
    file: NamedTempFile,
    dir: PathBuf,
    name: String,
}

impl Write for Unfinished {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for Unfinished {
    fn commit(self: Box<Self>) -> io::Result<()> {
        self.file.as_file().sync_all()?;
        self.file.persist(self.dir.join(self.name))?;
        File::open(self.dir)?.sync_all()
    }
}
