//! Computes once what several commands compute alike.

use super::rewriter::Rewriter;
use crate::{Command, Op};
use std::collections::HashMap;

/// How many earlier readers of a tensor a command is compared with, which keeps the pass linear.
const MOST_COMPARED: usize = 16;

pub fn merge_repeats(rewriter: &mut Rewriter) {
    let mut readers: HashMap<String, Vec<String>> = HashMap::new();
    while let Some(mut command) = rewriter.next_command() {
        if let Some(first) = command.op.operands().first().filter(|_| !rewriter.is_boundary(&command.dst)) {
            let earlier = readers.entry((*first).to_owned()).or_default();
            let is_same = |it: &&Command| {
                (&it.op, it.accumulation, rewriter.ty(&it.dst))
                    == (&command.op, command.accumulation, rewriter.ty(&command.dst))
                    && same_zeros(&it.op, &command.op)
            };
            let mut recent = earlier.iter().rev().take(MOST_COMPARED).filter_map(|name| rewriter.producer(name));
            match recent.find(is_same).filter(|_| !rewriter.is_result(&command.dst)) {
                Some(same) => command.op = Op::View { src: same.dst.clone() },
                None => earlier.push(command.dst.clone()),
            }
        }
        rewriter.emit(command);
    }
}

/// Equal ops may still hold zeros of different signs, which only their text tells apart.
fn same_zeros(first: &Op, second: &Op) -> bool {
    format!("{first:?}") == format!("{second:?}")
}
