//! Orders the tasks, each as its kind asks, and drops those whose blocks nothing reads.

use super::{Action, Block, Task, TaskKind};
use crate::kernels::{Copy, Kernel, Unit};
use merlin_buffer::TensorId;
use std::collections::{BTreeSet, HashMap, HashSet};

/// What some tasks make, and others need whole.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Good {
    Block(usize),
    Stored(TensorId),
}

/// Each action with its command.
pub fn ordered(tasks: Vec<Task>, blocks: &[Block]) -> Vec<(usize, Action)> {
    let tasks = needed(tasks);
    let makes = Vec::from_iter(tasks.iter().map(makes));
    let mut makers = HashMap::<Good, usize>::new();
    makes.iter().flatten().for_each(|&good| *makers.entry(good).or_default() += 1);
    let (mut waiting, mut missing) = (HashMap::<Good, Vec<usize>>::new(), vec![0; tasks.len()]);
    for (number, task) in tasks.iter().enumerate() {
        let read = task
            .actions
            .iter()
            .flat_map(Action::blocks)
            .map(|(block, _)| blocks[block].source.map_or(Good::Block(block), Good::Stored));
        for good in
            BTreeSet::from_iter(read).into_iter().filter(|it| makers.contains_key(it) && !makes[number].contains(it))
        {
            waiting.entry(good).or_default().push(number);
            missing[number] += 1;
        }
    }

    let (mut tasks, mut actions) = (Vec::from_iter(tasks.into_iter().map(Some)), Vec::new());
    let mut next = Vec::from_iter((0..tasks.len()).rev());
    while let Some(number) = next.pop() {
        let Some(task) = tasks[number].take() else { continue };
        actions.extend(task.actions.into_iter().map(|action| (task.command, action)));
        for good in &makes[number] {
            let left = makers.get_mut(good).expect("it was counted");
            *left -= 1;
            for &reader in waiting.get(good).filter(|_| *left == 0).into_iter().flatten().rev() {
                missing[reader] -= 1;
                let is_eager = matches!(good, Good::Block(_))
                    && tasks[reader].as_ref().is_some_and(|it| it.kind != TaskKind::InTurn);
                next.extend((missing[reader] == 0 && is_eager).then_some(reader));
            }
        }
    }
    actions
}

fn needed(mut tasks: Vec<Task>) -> Vec<Task> {
    let mut read = HashSet::new();
    tasks.reverse();
    tasks.retain(|task| {
        let is_needed = makes(task).iter().any(|good| !matches!(good, Good::Block(block) if !read.contains(block)));
        read.extend(task.actions.iter().filter(|_| is_needed).flat_map(Action::blocks).map(|it| it.0));
        is_needed
    });
    tasks.reverse();
    tasks
}

/// Padding makes nothing: each task does it again for itself.
fn makes(task: &Task) -> BTreeSet<Good> {
    if let TaskKind::Store(tensor) = task.kind {
        return [Good::Stored(tensor)].into();
    }
    let pads = |action: &&Action| {
        matches!(action, Action::Run { kernel: Kernel::Copy(Copy { unit: Unit::Filled(..), .. }), .. })
    };
    let written = task.actions.iter().filter(|action| !pads(action)).flat_map(Action::blocks).filter(|it| it.1);
    written.map(|(block, _)| Good::Block(block)).collect()
}
