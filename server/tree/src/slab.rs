//! Numbered slots in copy-on-write pages, so that a copy costs one pointer per page.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

// Unlike the standard one, it tells that it is not shared without a locked instruction.
use triomphe::Arc;

/// With its reference counts, a page of nodes just fits an allocator's 5 KiB size class.
const PAGE: usize = 58;

/// A slot's number. Members may number the same node differently, so no outcome depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(NonZeroU32);

impl Id {
    pub const FIRST: Self = Self(NonZeroU32::MIN);
    pub const LAST: Self = Self(NonZeroU32::MAX);

    pub fn at(index: u32) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index))
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// The contents of a [`Slab`]. A clone does not see later changes.
#[derive(Clone)]
pub(crate) struct Pages<T>(Vec<Option<Arc<[Option<T>; PAGE]>>>);

impl<T> Pages<T> {
    #[inline]
    pub fn get(&self, id: Id) -> Option<&T> {
        self.0.get(id.index() / PAGE)?.as_ref()?[id.index() % PAGE].as_ref()
    }

    pub fn capacity(&self) -> usize {
        self.0.len() * PAGE
    }

    /// Lets go of the pages that lie wholly before `index`, so that a write need not copy them.
    pub fn release_before(&mut self, index: usize) {
        let passed = self.0.iter_mut().take(index / PAGE).rev();
        passed.take_while(|page| page.is_some()).for_each(|page| *page = None);
    }
}

impl<T> Index<Id> for Pages<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id) -> &T {
        self.get(id).expect("an id outlived its slot")
    }
}

/// Hands out the most recently freed slot first, so undoing changes in reverse restores their ids.
pub(crate) struct Slab<T> {
    pages: Pages<T>,
    free: Vec<Id>,
    len: u32,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { pages: Pages(Vec::new()), free: Vec::new(), len: 0 }
    }
}

impl<T: Clone> Slab<T> {
    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn pages(&self) -> &Pages<T> {
        &self.pages
    }

    pub fn insert(&mut self, value: T) -> Id {
        let id = self.free.pop().unwrap_or(Id::at(self.len));
        if id.index() == self.pages.capacity() {
            self.pages.0.push(Some(Arc::new([const { None }; PAGE])));
        }
        *self.slot(id) = Some(value);
        self.len += 1;
        id
    }

    pub fn remove(&mut self, id: Id) -> T {
        self.free.push(id);
        self.len -= 1;
        self.slot(id).take().expect("a slot was freed twice")
    }

    #[inline]
    fn slot(&mut self, id: Id) -> &mut Option<T> {
        let page = self.pages.0[id.index() / PAGE].as_mut().expect("only copies release pages");
        &mut Arc::make_mut(page)[id.index() % PAGE]
    }
}

impl<T> Index<Id> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id) -> &T {
        &self.pages[id]
    }
}

impl<T: Clone> IndexMut<Id> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut T {
        self.slot(id).as_mut().expect("an id outlived its slot")
    }
}
