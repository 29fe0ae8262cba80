//! Places the fences between a CPU and a device that works beside it.
//!
//! A function declares which of its pointers it writes, and which of its statements form [tasks](Builder::task) of
//! the device. A fence goes wherever one side is about to use memory that the other may still be using, and one of
//! them writes it.

use super::{Address, Argument, Base, Builder, Compute, Input, Parameter, Register, Stmt, Var};
use std::ops::Range;

/// Statements that start work on the device.
pub(super) struct Task {
    statements: Range<usize>,
    fence: fn(&mut Builder),
}

/// What a function may count on when it is called. The CPU may have just written any of its memory.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caller {
    /// It leaves the device idle, and passes no two pointers to memory that is written.
    Kernel,
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read(Var),
    Write(Var),
    Anything,
}

impl Access {
    fn races(self, other: Self) -> bool {
        matches!((self, other), (Self::Anything, _) | (_, Self::Anything))
            || (self == other && matches!(self, Self::Write(_)))
    }
}

impl Builder {
    /// Writes work that a device does beside the CPU, at the top level of a function. `fence` waits for the device.
    ///
    /// A task has the device's own memories to itself. Fences are placed around it as its reads and writes demand, so
    /// it needs one of its own only to order its own instructions.
    pub fn task(&mut self, fence: fn(&mut Self), body: impl FnOnce(&mut Self)) {
        assert_eq!(self.depth, 0, "a task is within no loop, condition or other task");
        let (statements, start) = (self.nested(body), self.block.len());
        self.block.extend(statements);
        self.tasks.push(Task { statements: start..self.block.len(), fence });
    }

    pub fn has_tasks(&self) -> bool {
        !self.tasks.is_empty()
    }

    pub(crate) fn insert_fences(&mut self, caller: Caller) {
        let Some(fence) = self.tasks.first().map(|task| task.fence) else { return };
        let mut tasks = std::mem::take(&mut self.tasks).into_iter().filter(|it| !it.statements.is_empty()).peekable();
        let mut statements = std::mem::take(&mut self.block).into_iter().enumerate();
        // What each side has done since the last fence. An idle device has `None`.
        let mut cpu = vec![Access::Anything];
        let mut device = (caller == Caller::Unknown).then(|| vec![Access::Anything]);
        while let Some((position, first)) = statements.next() {
            let task = tasks.next_if(|task| task.statements.start == position);
            let rest = statements.by_ref().take(task.as_ref().map_or(0, |task| task.statements.len() - 1));
            let step: Vec<_> = [first].into_iter().chain(rest.map(|(_, statement)| statement)).collect();
            let accesses = self.accesses(&step, caller);
            let races = |earlier: &[Access]| earlier.iter().any(|&old| accesses.iter().any(|new| new.races(old)));
            let waits = match &device {
                Some(device) => task.is_some() || races(device),
                None => task.is_some() && races(&cpu),
            };
            if waits {
                fence(self);
                (cpu, device) = (Vec::new(), None);
            }
            match task {
                Some(_) => device = Some(accesses),
                None => cpu.extend(accesses),
            }
            self.block.extend(step);
        }
        // The caller may use the results at once, and the task's cycles belong to this function.
        if device.is_some() {
            fence(self);
        }
    }

    /// One for each pointer that the statements name.
    fn accesses(&self, block: &[Stmt], caller: Caller) -> Vec<Access> {
        let access = |address: &Address| match address.base {
            Base::Constant(_) | Base::Null | Base::Shared => None,
            Base::Pointer(var) if caller == Caller::Kernel => {
                let is_written = self.parameters.contains(&Parameter::Pointer { var, writable: true });
                Some(if is_written { Access::Write(var) } else { Access::Read(var) })
            }
            Base::Pointer(_) | Base::Arena => Some(Access::Anything),
        };
        let mut accesses = Vec::new();
        Stmt::walk(block, &mut |statement| {
            for access in addresses(statement).into_iter().filter_map(access) {
                accesses.extend((!accesses.contains(&access)).then_some(access));
            }
        });
        accesses
    }
}

/// Those of the statement itself, and not of the blocks within it.
fn addresses(statement: &Stmt) -> Vec<&Address> {
    fn among(arguments: &[Argument]) -> Vec<&Address> {
        arguments.iter().filter_map(|it| if let Argument::Address(at) = it { Some(at) } else { None }).collect()
    }
    match statement {
        Stmt::Define(_, Compute::Load(address)) | Stmt::Store { address, .. } => vec![address],
        Stmt::Call { arguments, .. } => among(arguments),
        Stmt::Instruction { operands, .. } => among(operands),
        Stmt::Assembly { operands, .. } => {
            operands.iter().filter_map(|it| if let Register::Address(at) = it { Some(at) } else { None }).collect()
        }
        Stmt::Intrinsic(_, call) => {
            call.c.inputs.iter().filter_map(|it| if let Input::Address(at) = it { Some(at) } else { None }).collect()
        }
        Stmt::Let(..) | Stmt::Set(..) | Stmt::LetValue(..) | Stmt::Define(..) | Stmt::Assign { .. } => Vec::new(),
        Stmt::VectorVariable { .. } | Stmt::AssignVector { .. } => Vec::new(),
        Stmt::While { .. } | Stmt::For { .. } | Stmt::If { .. } => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A function is words such as `cpu:a` and `task:rb`, which name the pointers that each step uses. Only `r` is not
    /// written. Each `|` is a fence that must be placed.
    #[track_caller]
    fn check(caller: Caller, expected: &str) {
        let mut code = Builder::default();
        let pointers = ['r', 'a', 'b'].map(|letter| (letter, code.pointer_parameter("p", letter != 'r')));
        for word in expected.split(' ').filter(|word| *word != "|") {
            let (side, used) = word.split_once(':').unwrap();
            let used = pointers.iter().filter(|(letter, _)| used.contains(*letter));
            let arguments: Vec<_> = used.map(|(_, address)| Argument::Address(address.clone())).collect();
            match side {
                "task" => code.task(|code| code.call("|", []), |code| code.call(word, arguments)),
                _ => code.call(word, arguments),
            }
        }
        code.insert_fences(caller);
        let name = |it: &Stmt| if let Stmt::Call { function, .. } = it { function.clone() } else { String::new() };
        assert_eq!(code.block.iter().map(name).collect::<Vec<_>>().join(" "), expected);
    }

    #[test]
    fn the_sides_wait_only_where_one_writes_what_the_other_uses() {
        check(Caller::Kernel, "cpu:ra | task:ab | cpu:b");
        check(Caller::Kernel, "| task:rb cpu:r cpu:a |");
        check(Caller::Kernel, "| task:a | cpu:ra task:rb |");
        check(Caller::Kernel, "| task:a | cpu:ab | task:b |");
    }

    #[test]
    fn tasks_take_turns_on_the_device() {
        check(Caller::Kernel, "| task:a | task:b |");
    }

    #[test]
    fn an_unknown_caller_may_be_using_anything() {
        check(Caller::Unknown, "| cpu:r | task:a | cpu:b");
    }
}
