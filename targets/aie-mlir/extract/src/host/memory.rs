//! The host's memory, as far as it is known at compile time.
//!
//! An object *escapes* when we lose track of a pointer to it. From then on, any library call and any store through an
//! unknown pointer may change it.

use super::contents::{Byte, Contents};
use super::value::{ObjectId, Pointer, Value};
use crate::design::PartId;
use crate::ir::{Layout, POINTER_BYTES, Shape, Variable};
use std::collections::HashMap;
use std::ops::Range;

/// Nothing is known of a larger object, which no core's memory could hold.
pub const TRACKED_BYTES: usize = 1 << 16;

#[derive(Default)]
pub struct Memory<'m> {
    pub objects: Vec<Object<'m>>,
    pub symbols: HashMap<&'m str, ObjectId>,
    /// Whether the code at hand may run any number of times, or not at all. A store then only adds a possibility.
    pub is_in_doubt: bool,
    /// Set whenever a possibility is added.
    pub has_changed: bool,
    pub escaped_functions: Vec<&'m str>,
    /// Escaped objects of which something is still known.
    exposed: Vec<ObjectId>,
}

pub struct Object<'m> {
    pub origin: Origin<'m>,
    /// Empty if it is not tracked.
    pub contents: Contents,
    pub variable: Option<Variable>,
    pub is_dead: bool,
    has_escaped: bool,
    is_forgotten: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin<'m> {
    Stack,
    Heap,
    Global(&'m str),
    Constant(&'m str),
    Function(&'m str),
    /// A handle, or the data of a buffer.
    Part(PartId),
}

impl<'m> Origin<'m> {
    /// Its name in the module, if it has one.
    pub fn symbol(self) -> Option<&'m str> {
        let (Self::Global(name) | Self::Constant(name) | Self::Function(name)) = self else { return None };
        Some(name)
    }
}

impl<'m> Memory<'m> {
    pub fn allocate(&mut self, origin: Origin<'m>, size: Option<usize>) -> ObjectId {
        let contents = Contents::filled(Byte::Unset, size.filter(|&size| size <= TRACKED_BYTES).unwrap_or(0));
        let (variable, is_dead, has_escaped, is_forgotten) = (None, false, false, false);
        self.objects.push(Object { origin, contents, variable, is_dead, has_escaped, is_forgotten });
        self.objects.len() - 1
    }

    pub fn origin(&self, value: &Value) -> Option<Origin<'m>> {
        value.pointer().map(|pointer| self.objects[pointer.object].origin)
    }

    pub fn load(&mut self, address: &Value, layout: &Layout) -> Value {
        let Shape::Scalar(size) = layout.shape else {
            let members = layout.members().map(|(at, member)| self.load(&address.displaced(Some(at as i64)), member));
            return Value::Aggregate(members.collect());
        };
        let mut lost = Vec::new();
        let value = self.read(address, Some(size)).map_or(Value::Unknown, |contents| contents.scalar(&mut lost));
        self.escape_all(lost);
        value
    }

    pub fn store(&mut self, address: &Value, layout: &Layout, value: &Value) {
        match layout.shape {
            Shape::Scalar(size) => self.write(address, Some(size), Some(Contents::of_scalar(value, size))),
            _ => layout.members().enumerate().for_each(|(index, (at, member))| {
                self.store(&address.displaced(Some(at as i64)), member, value.member(index));
            }),
        }
    }

    /// `None` if nothing is known.
    pub fn read(&mut self, address: &Value, size: Option<usize>) -> Option<Contents> {
        let pointer = address.pointer()?;
        let (contents, mut lost) = (&self.objects[pointer.object].contents, Vec::new());
        let slice = self.range(pointer, size).map(|range| contents.slice(range, &mut lost));
        if slice.is_none() && size.is_none_or(|size| size >= POINTER_BYTES) {
            lost.extend(contents.targets());
        }
        self.escape_all(lost);
        slice
    }

    pub fn write(&mut self, address: &Value, size: Option<usize>, new: Option<Contents>) {
        let pointer = address.pointer();
        let Some((id, range)) = pointer.and_then(|pointer| Some((pointer.object, self.range(pointer, size)?))) else {
            self.escape_all(new.iter().flat_map(Contents::targets).collect());
            return match pointer {
                // By the rules of C++, storing a number narrower than a pointer changes no pointer.
                Some(pointer) => self.forget(pointer.object, size.is_some_and(|size| size < POINTER_BYTES)),
                None if *address == Value::Unknown => self.forget_escaped(),
                None => {}
            };
        };
        let (object, mut lost) = (&mut self.objects[id], Vec::new());
        let mut new = new.unwrap_or_else(|| Contents::filled(Byte::Unknown, range.len()));
        if self.is_in_doubt {
            let old = object.contents.slice(range.clone(), &mut lost);
            new = old.join(&new, &mut lost);
            self.has_changed |= new != old;
        }
        if object.has_escaped {
            lost.extend(new.targets());
            self.exposed.push(id);
        }
        object.is_forgotten &= self.is_in_doubt;
        object.contents.overwrite(range.start, new, &mut lost);
        self.escape_all(lost);
    }

    fn range(&self, pointer: Pointer, size: Option<usize>) -> Option<Range<usize>> {
        let start = usize::try_from(pointer.offset?).ok()?;
        Some(start..start.checked_add(size?)?)
            .filter(|range| range.end <= self.objects[pointer.object].contents.bytes.len())
    }

    /// What holds for whichever of the two a value is.
    pub fn join(&mut self, one: &Value, other: &Value) -> Value {
        match (one, other) {
            (Value::Unset, value) | (value, Value::Unset) => value.clone(),
            _ if one == other => one.clone(),
            (Value::Pointer(a), Value::Pointer(b)) if a.object == b.object => one.displaced(None),
            (Value::Aggregate(members), whole) | (whole, Value::Aggregate(members)) => {
                let members = members.iter().enumerate().map(|(index, member)| self.join(member, whole.member(index)));
                Value::Aggregate(members.collect())
            }
            _ => {
                self.escape(one);
                self.escape(other);
                Value::Unknown
            }
        }
    }

    pub fn escape(&mut self, value: &Value) {
        match value {
            Value::Pointer(pointer) => self.escape_all(vec![pointer.object]),
            Value::Aggregate(members) => members.iter().for_each(|member| self.escape(member)),
            _ => {}
        }
    }

    fn escape_all(&mut self, mut lost: Vec<ObjectId>) {
        while let Some(id) = lost.pop() {
            let object = &mut self.objects[id];
            if !std::mem::replace(&mut object.has_escaped, true) {
                self.has_changed = true;
                self.exposed.push(id);
                lost.extend(object.contents.targets());
                if let Origin::Function(name) = object.origin {
                    self.escaped_functions.push(name);
                }
            }
        }
    }

    pub fn forget_escaped(&mut self) {
        while let Some(id) = self.exposed.pop() {
            self.forget(id, false);
        }
    }

    fn forget(&mut self, id: ObjectId, keeps_pointers: bool) {
        let object = &mut self.objects[id];
        let is_done = object.is_forgotten && (keeps_pointers || object.contents.pointers.is_empty());
        if is_done || matches!(object.origin, Origin::Constant(_)) {
            return;
        }
        let lost = if keeps_pointers { Default::default() } else { std::mem::take(&mut object.contents.pointers) };
        let stays = |byte: &&mut Byte| keeps_pointers && **byte == Byte::Address;
        object.contents.bytes.iter_mut().filter(|byte| !stays(byte)).for_each(|byte| *byte = Byte::Unknown);
        (object.is_forgotten, self.has_changed) = (true, true);
        self.escape_all(lost.values().map(|pointer| pointer.object).collect());
    }
}
