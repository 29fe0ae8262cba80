//! Writes the executable that takes a dispatch's place: one workgroup, which calls our code.

use crate::dispatch::{ALIGNMENT, Dispatch, Window};
use crate::executable::Executable;

const POINTER: &str = "!llvm.ptr";

/// With a `library`, IREE links `symbol` from it. Without one, its runtime asks a plugin for the symbol.
pub fn replacement(executable: &Executable, dispatch: &Dispatch, symbol: &str, library: Option<&[u8]>) -> String {
    let mut code = Code { dispatch, ops: dispatch.offsets.clone(), globals: String::new(), values: 0 };
    code.call(symbol);
    let addresses = vec![POINTER; dispatch.inputs.len() + dispatch.outputs.len()].join(", ");
    let declaration = match library {
        // A call of a visible symbol would go through a table that IREE's loader does not fill.
        Some(_) => format!("llvm.func hidden @{symbol}({addresses}) attributes {{hal.import.static}}"),
        None => format!("llvm.func @{symbol}({addresses})"),
    };
    // The linker knows an archive by its contents, and IREE knows an object by its name.
    let objects = library.map(|bytes| {
        let data = format!("dense<\"0x{}\"> : vector<{}xi8>", hex::encode_upper(bytes), bytes.len());
        format!("objects([#hal.executable.object<{{path = \"{symbol}.o\", data = {data}}}>]) ")
    });

    let Executable { lines, variant, function, count, body } = executable;
    let kept = |range: std::ops::Range<usize>| lines[range].iter().flat_map(|line| [line, "\n"]).collect::<String>();
    [
        kept(0..*variant),
        format!("{}{}{{\n", lines[*variant].trim_end_matches('{'), objects.unwrap_or_default()),
        kept(variant + 1..count.start),
        "%one = arith.constant 1 : index\nhal.return %one, %one, %one : index, index, index\n".into(),
        kept(count.end..*function),
        format!("{}{declaration}\n", code.globals),
        kept(*function..body.start),
        code.ops + "return\n",
        kept(body.end..lines.len()),
    ]
    .concat()
}

struct Code<'a> {
    dispatch: &'a Dispatch,
    ops: String,
    globals: String,
    values: usize,
}

impl Code<'_> {
    /// A window that our code cannot use where it is goes through a buffer of the executable's own.
    fn call(&mut self, symbol: &str) {
        let dispatch = self.dispatch;
        let windows = Vec::from_iter(dispatch.inputs.iter().chain(&dispatch.outputs));
        let place = |(number, window): (usize, &&Window)| match dispatch.is_direct(window) {
            true => self.address(window),
            false => self.buffer(&format!("{symbol}_buffer{number}"), window),
        };
        let addresses = Vec::from_iter(windows.iter().enumerate().map(place));
        let mut staged = windows.iter().zip(&addresses).map(|it| Some(it).filter(|_| !dispatch.is_direct(it.0)));
        for (window, buffer) in staged.by_ref().take(dispatch.inputs.len()).flatten() {
            self.copy(window, buffer, |bound, dense| [bound, dense]);
        }
        let pointers = Vec::from_iter(addresses.iter().map(|address| self.pointer(address))).join(", ");
        self.ops +=
            &format!("llvm.call @{symbol}({pointers}) : ({}) -> ()\n", vec![POINTER; addresses.len()].join(", "));
        for (window, buffer) in staged.flatten() {
            self.copy(window, buffer, |bound, dense| [dense, bound]);
        }
    }

    /// Of the start of the window's binding.
    fn address(&mut self, window: &Window) -> String {
        let (binding, zero) = (&self.dispatch.bindings[window.binding], self.index(0));
        let op = binding.op.replace(&format!(" offset({})", binding.offset), &format!(" offset({zero})"));
        let buffer = self.define(format!("{op} : memref<i8>"));
        let base = self.define(format!("memref.extract_aligned_pointer_as_index {buffer} : memref<i8> -> index"));
        self.define(format!("arith.addi {base}, {} : index", binding.offset))
    }

    fn buffer(&mut self, name: &str, window: &Window) -> String {
        let bytes = window.sizes.iter().product::<usize>() * self.dispatch.bindings[window.binding].element_bytes;
        self.globals += &format!(
            "llvm.mlir.global internal @{name}(#llvm.zero) {{alignment = {ALIGNMENT} : i64}} : !llvm.array<{bytes} x i8>\n"
        );
        let pointer = self.define(format!("llvm.mlir.addressof @{name} : !llvm.ptr"));
        let address = self.define(format!("llvm.ptrtoint {pointer} : !llvm.ptr to i64"));
        self.define(format!("arith.index_cast {address} : i64 to index"))
    }

    /// `order` puts the addresses of an element in the binding and in the buffer as source and destination.
    fn copy(&mut self, window: &Window, buffer: &str, order: fn(String, String) -> [String; 2]) {
        let binding = &self.dispatch.bindings[window.binding];
        let (mut bound, mut dense) = (self.address(window), buffer.to_owned());
        let pitch = |shape: &[usize], axis: usize| shape[axis + 1..].iter().product::<usize>() * binding.element_bytes;
        for (axis, &size) in window.sizes.iter().enumerate() {
            let [zero, one, size, first] = [0, 1, size, window.offsets[axis]].map(|value| self.index(value));
            bound = self.advance(&bound, &first, pitch(&binding.shape, axis));
            self.ops += &format!("scf.for %merlin_axis{axis} = {zero} to {size} step {one} {{\n");
            let position = format!("%merlin_axis{axis}");
            bound = self.advance(&bound, &position, pitch(&binding.shape, axis) * window.strides[axis]);
            dense = self.advance(&dense, &position, pitch(&window.sizes, axis));
        }
        let [from, to] = order(bound, dense).map(|address| self.pointer(&address));
        let bits = 8 * binding.element_bytes;
        let value = self.define(format!("llvm.load {from} : !llvm.ptr -> i{bits}"));
        self.ops += &format!("llvm.store {value}, {to} : i{bits}, !llvm.ptr\n{}", "}\n".repeat(window.sizes.len()));
    }

    fn pointer(&mut self, address: &str) -> String {
        let address = self.define(format!("arith.index_cast {address} : index to i64"));
        self.define(format!("llvm.inttoptr {address} : i64 to {POINTER}"))
    }

    fn advance(&mut self, address: &str, steps: &str, bytes: usize) -> String {
        let bytes = self.index(bytes);
        let distance = self.define(format!("arith.muli {steps}, {bytes} : index"));
        self.define(format!("arith.addi {address}, {distance} : index"))
    }

    fn index(&mut self, value: usize) -> String {
        self.define(format!("arith.constant {value} : index"))
    }

    fn define(&mut self, op: String) -> String {
        self.values += 1;
        self.ops += &format!("%merlin{} = {op}\n", self.values);
        format!("%merlin{}", self.values)
    }
}
