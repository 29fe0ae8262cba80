//! Matrix units, as tiles of 32-bit sums of products of signed bytes.
//!
//! Each unit multiplies a register of rows by a register of columns into one *part* of a tile. LLVM has no intrinsics for
//! that, and forgets `vtype` after each piece of assembly, so a tile's whole loop is one piece.

use super::{Lmul, Type, Vector, VectorCode};
use merlin_buffer::DType;
use merlin_codegen::ir::{Address, Builder, Index, Register};

/// A vendor's matrix extension. Its code is right at one VLEN only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixUnit {
    /// SpacemiT's `vmadot`, for a VLEN of 256.
    Ime,
    /// Saturn's outer-product unit.
    Opu,
}

/// The first registers of a step's rows, of its columns, and of IME's sums.
const ROWS: usize = 1;
const COLUMNS: usize = 4;
const SUMS: usize = 8;
const VMADOT: usize = 0xe200_302b;

#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixTile {
    pub unit: MatrixUnit,
    /// The bytes in a register.
    bytes: usize,
    /// The registers of rows and of columns that each step multiplies.
    pub parts: [usize; 2],
    /// The bytes that a step takes of each row and each column. They lie together.
    pub depth: usize,
}

/// One run of steps: `taps` in each of `groups`. It loads one step more than it multiplies.
pub(crate) struct Product<'a> {
    /// The rows of a step lie together, at its tap's offset in its group.
    pub rows: Address,
    pub taps: &'a [usize],
    pub group_bytes: usize,
    pub groups: Index,
    /// The columns of each step in turn.
    pub columns: Address,
    /// [`MatrixTile::stored_bytes`] in which sums wait for the next run, or to be read.
    pub sums: Address,
    pub is_first: Index,
    pub is_last: Index,
    /// Memory to ask for meanwhile, and the bytes of it for each step.
    pub touched: Option<(Address, usize)>,
}

impl MatrixTile {
    /// The shapes that are worth trying.
    pub fn all(unit: MatrixUnit, vlen: usize) -> Vec<Self> {
        let (shapes, depth): (&[_], _) = match unit {
            MatrixUnit::Ime if vlen != 256 => (&[], 8),
            MatrixUnit::Ime => (&[[3, 4], [2, 4], [1, 4]], 8),
            MatrixUnit::Opu => (&[[2, 2], [2, 1], [1, 2], [1, 1]], 1),
        };
        shapes.iter().map(|&parts| Self { unit, bytes: vlen / 8, parts, depth }).collect()
    }

    /// With no more parts than these rows need.
    pub fn lowered_to(self, rows: usize) -> Self {
        Self { parts: [rows.div_ceil(self.bytes / self.depth), self.parts[1]], ..self }
    }

    pub fn rows(self) -> usize {
        self.parts[0] * self.bytes / self.depth
    }

    pub fn columns(self) -> usize {
        self.parts[1] * self.bytes / self.depth
    }

    /// The memory that a tile's sums need. If they need none, they cannot wait for a further run either.
    pub fn stored_bytes(self) -> usize {
        if self.unit == MatrixUnit::Ime { 4 * self.rows() * self.columns() } else { 0 }
    }

    /// Where among a step's columns one must lie, for the sums to be read in order.
    pub fn slot(self, column: Index) -> Index {
        // Storing four registers as segments interleaves them.
        if self.unit == MatrixUnit::Ime { &column % 4 * 4 + column / 4 } else { column }
    }

    /// The rows and columns of the sections in which sums are read, and the type of one of their rows.
    pub fn section(self) -> ([usize; 2], Type) {
        match self.unit {
            MatrixUnit::Ime => ([self.rows(), self.columns()], Type::new(DType::I32, Lmul::M2)),
            MatrixUnit::Opu => ([self.bytes; 2], Type::new(DType::I32, Lmul::M4)),
        }
    }

    /// A row of one section, after the last run.
    pub fn read(self, code: &mut Builder, sums: &Address, section: [usize; 2], row: Index) -> Vector {
        let ty = self.section().1;
        if self.unit == MatrixUnit::Ime {
            return code.lanes(self.columns()).load(ty, sums.plus(row * (4 * self.columns())));
        }
        let tile = section[0] * self.parts[1] + section[1];
        let text = format!("vsetvli zero, %2, e32, m4, ta, ma; .insn r 0x57, 6, 0x5d, %0, %1, x{tile}");
        Vector { var: code.vector_assembly(ty.into(), text, [row, self.bytes.into()].map(number)).var, ty }
    }

    /// Stops at a breakpoint on a core with another VLEN, where tiles have another shape.
    pub fn check_vlen(self, code: &mut Builder) {
        let text = "csrr t0, vlenb; beq t0, %0, 1f; ebreak; 1:";
        code.assembly_overwriting(text, [number(self.bytes.into())], vec!["t0".into()]);
    }

    pub fn multiply(self, code: &mut Builder, product: Product) {
        let Product { rows, taps, group_bytes, groups, columns, sums, is_first, is_last, touched } = product;
        let mut lines = vec!["mv t0, %0; mv t1, %1; mv t2, %2".into()];
        let mut operands = vec![Register::Address(rows.plus(taps[0])), Register::Address(columns), number(groups)];
        let steps = self.steps(taps, group_bytes, touched.as_ref().map(|touched| touched.1));
        let mut registers = 0..SUMS;
        match self.unit {
            MatrixUnit::Ime => {
                // A whole row of parts at a time, from the address in t3.
                let each = |instruction: &str| {
                    let on = |row| instruction.replace('V', &format!("v{}", SUMS + 8 * row));
                    (0..self.parts[0]).map(on).collect::<Vec<_>>().join(&format!("; addi t3, t3, {}; ", 8 * self.bytes))
                };
                let whole = "vsetvli t5, zero, e32, m8, ta, ma; mv t3, %3";
                // Subtracting clears twice as fast as moving.
                lines.push(format!(
                    "{whole}; bnez %4, 1f; {}; j 2f; 1: {}; 2:",
                    each("vle32.v V, (t3)"),
                    each("vsub.vv V, V, V")
                ));
                lines.extend(steps);
                lines.push(format!("bnez %5, 1f; {whole}; {}; j 2f; 1:", each("vse32.v V, (t3)")));
                lines
                    .push(format!("vsetvli t5, zero, e32, m2, ta, ma; mv t3, %3; {}; 2:", each("vsseg4e32.v V, (t3)")));
                operands.extend([Register::Address(sums), number(is_first), number(is_last)]);
                registers.end += 8 * self.parts[0];
            }
            MatrixUnit::Opu => {
                lines.push("vsetvli t5, zero, e32, m4, ta, ma; vmv.v.i v0, 0".into());
                lines.extend(
                    (0..self.parts[0] * self.parts[1]).map(|tile| format!(".insn r 0x57, 6, 0x59, x{tile}, x0, x0")),
                );
                lines.extend(steps);
            }
        }
        if let Some((first, _)) = touched {
            lines.insert(0, format!("mv t4, %{}", operands.len()));
            operands.push(Register::Address(first));
        }
        let clobbers = (0..6).map(|number| format!("t{number}")).chain(registers.map(|number| format!("v{number}")));
        code.assembly_overwriting(lines.join("; "), operands, clobbers.collect());
    }

    /// The loop, with t0 at the rows, t1 at the columns, the groups in t2 and t4 at what it touches. Each register is loaded
    /// again after its last use, so loads and products take turns.
    fn steps(self, taps: &[usize], group_bytes: usize, touched: Option<usize>) -> Vec<String> {
        let [rows, columns] = self.parts;
        let load_column = |column| format!("vle8.v v{}, (t1); addi t1, t1, {}", COLUMNS + column, self.bytes);
        let tap = |step: usize| (taps[step % taps.len()] + step / taps.len() * group_bytes) as i64;
        let load_row = |step: usize, row: usize| {
            let next =
                if row + 1 < rows { self.bytes as i64 } else { tap(step + 1) - tap(step) - (row * self.bytes) as i64 };
            let advance = if next.abs() < 2048 {
                format!("addi t0, t0, {next}")
            } else {
                format!("li t3, {next}; add t0, t0, t3")
            };
            format!("vle8.v v{}, (t0); {advance}", ROWS + row)
        };
        let mut lines = vec!["vsetvli t5, zero, e8, m1, ta, ma".to_owned()];
        // The only column, or the last of several, is loaded within its own step.
        lines.extend((0..columns - 1).map(load_column).chain((0..rows).map(|row| load_row(0, row))));
        lines.push("3: addi t2, t2, -1".into());
        for step in 0..taps.len() {
            lines.extend((columns == 1).then(|| load_column(0)));
            for (column, row) in (0..columns).flat_map(|column| (0..rows).map(move |row| (column, row))) {
                let (a, b, part) = (ROWS + row, COLUMNS + column, row * columns + column);
                lines.push(match self.unit {
                    MatrixUnit::Ime => format!(".insn 4, {:#x}", VMADOT | b << 20 | a << 15 | (SUMS + 2 * part) << 7),
                    MatrixUnit::Opu => format!(".insn r 0x57, 2, 0x51, x{part}, x{a}, x{b}"),
                });
                lines.extend((part == 0 && columns > 1).then(|| load_column(columns - 1)));
                lines.extend(
                    touched.filter(|_| (column, row) == (1.min(columns - 1), 0)).map(|_| "lb zero, (t4)".into()),
                );
                lines.extend(
                    touched
                        .filter(|_| (column, row) == (2.min(columns - 1), 0))
                        .map(|bytes| format!("addi t4, t4, {bytes}")),
                );
                if column + 1 == columns {
                    lines.push(load_row(step + 1, row));
                } else if row + 1 == rows {
                    lines.push(load_column(column));
                }
            }
        }
        lines.push("bnez t2, 3b".into());
        lines
    }
}

fn number(index: Index) -> Register {
    Register::Fields(vec![(index, 0)])
}
