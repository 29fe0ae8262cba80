//! The front end for command buffers as files hold them, with upstream Merlin's opcodes among ours.
//!
//! A [`Document`] reads and prints such a file unchanged. Verifying it infers the types that upstream leaves unsaid, and
//! lowers its opcodes. The [`Program`] that results also evaluates them directly, which checks that lowering.
//!
//! ```
//! let text = r#"{"abi_version": "0.1", "target": "any",
//!   "tensors": {"x": {"shape": [1, 2], "dtype": "i8", "data": [[3, 4]]}},
//!   "commands": [{"opcode": "ATTENTION_QK", "operands": {"q": "x", "k": "x", "dst": "y"}}]}"#;
//! let program = merlin_upstream::Document::from_json(text)?.verify()?;
//! let inputs = program.lowered().default_inputs();
//! assert_eq!(program.evaluate(&inputs)[0].get(0).as_i64(), 25);
//! program.check(&inputs, &merlin_buffer::reference::run(program.lowered(), &inputs))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod document;
mod evaluate;
mod infer;
mod json;
mod lower;
pub mod op;
mod program;
mod scaled;
pub mod stimulus;
mod verify;

pub use document::{Document, Instruction, Step};
pub use program::Program;
