//! Numbered slots in copy-on-write pages, so that a copy costs one pointer per page.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

// Unlike the standard one, it tells that it is not shared without a locked instruction.
use triomphe::Arc;

/// With its reference counts, a page of nodes just fits an allocator's 5 KiB size class.
const PAGE: usize = 71;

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
pub(crate) struct Pages<T> {
    pages: Vec<Option<Arc<[Option<T>; PAGE]>>>,
    /// How many of the first pages a copy has let go of.
    released: usize,
}

impl<T> Pages<T> {
    #[inline]
    pub fn get(&self, id: Id) -> Option<&T> {
        self.pages.get(id.index() / PAGE)?.as_ref()?[id.index() % PAGE].as_ref()
    }

    pub fn capacity(&self) -> usize {
        self.pages.len() * PAGE
    }

    /// Lets go of the pages that lie wholly before `index`, so that a write need not copy them.
    pub fn release_before(&mut self, index: usize) {
        let end = (index / PAGE).clamp(self.released, self.pages.len());
        self.pages[self.released..end].fill_with(|| None);
        self.released = end;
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
    /// How many slots of each page are taken. A page with none is given back.
    taken: Vec<u8>,
    free: Vec<Id>,
    len: u32,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        let pages = Pages { pages: Vec::new(), released: 0 };
        Self { pages, taken: Vec::new(), free: Vec::new(), len: 0 }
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
            self.pages.pages.push(None);
            self.taken.push(0);
        }
        let page = id.index() / PAGE;
        self.pages.pages[page].get_or_insert_with(|| Arc::new([const { None }; PAGE]));
        self.taken[page] += 1;
        *self.slot(id) = Some(value);
        self.len += 1;
        id
    }

    pub fn remove(&mut self, id: Id) -> T {
        self.free.push(id);
        self.len -= 1;
        let value = self.slot(id).take().expect("a slot was freed twice");
        let page = id.index() / PAGE;
        self.taken[page] -= 1;
        if self.taken[page] == 0 {
            self.pages.pages[page] = None;
        }
        value
    }

    #[inline]
    fn slot(&mut self, id: Id) -> &mut Option<T> {
        let page = self.pages.pages[id.index() / PAGE].as_mut().expect("an id outlived its page");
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
