//! Every op of the vector builder, through both printers, against a model of what it computes.

mod arithmetic;
mod movement;

use crate::Machine;
use merlin_buffer::Scalar::{Float, Int};
use merlin_buffer::generic::{Body, Comparison, Generic};
use merlin_buffer::{DType, Op, Scalar, Tensor, TensorType, Verified};
use merlin_codegen::CpuFeature;
use merlin_codegen::ir::{Address, Builder};
use merlin_codegen::{Kernel, KernelBuilder, Placement, Route};
use merlin_testbed::cases::{Program, check_kernel};
use merlin_vector::Vectors;
use merlin_vector::isa::{Lanes, Lmul, Operand, Type, Vector, VectorCode};

/// The elements of each operand. Ops run on one fewer, which leaves a tail.
const LANES: usize = 8;
const VL: usize = LANES - 1;
const MASK: [i64; LANES] = [1, 0, 1, 1, 0, 1, 1, 1];

fn ty(element: DType) -> Type {
    Type::new(DType::I64, Lmul::M4).of(element)
}

/// The values of the first, second or third operand.
fn samples(dtype: DType, operand: usize) -> Vec<Scalar> {
    let values = match dtype.range() {
        Some((low, high)) => {
            [[low, high, -1, 0, 77, -102, 6, 3], [-1, high, low, 9, 0, 2, -3, 2], [3, -8, 11, high, 1, 50, low, 4]]
                [operand]
                .map(Int)
        }
        None => [
            [1.5, -0.1, 3e38, -2.5, 0.7, 1e-40, 300.5, 3.0],
            [0.3, -0.1, 7.0, 1e-3, -6.0, 2.0, -0.9, 1.0],
            [-5.0, 0.1, -1.25, 9.0, 0.2, 1e10, 333.0, 2.0],
        ][operand]
            .map(Float),
    };
    values.map(|value| value.cast(dtype)).into()
}

fn tensor(dtype: DType, values: &[Scalar]) -> Tensor {
    Tensor::from_fn(TensorType::new([values.len()], dtype), |index| values[index].cast(dtype))
}

/// Is given the addresses of its operands and of its result.
type Write = Box<dyn Fn(&mut Builder, &[Address], Address)>;

struct Case {
    name: String,
    operands: Vec<Tensor>,
    expected: Tensor,
    write: Write,
}

#[derive(Default)]
struct Suite(Vec<Case>);

impl Suite {
    /// What the case does not write of its result stays zero.
    fn add(
        &mut self,
        name: &str,
        operands: &[DType],
        expected: Tensor,
        write: impl Fn(&mut Builder, &[Address], Address) + 'static,
    ) {
        let name = format!("{name} of {operands:?} to {}", expected.dtype());
        let operands = operands.iter().enumerate().map(|(number, &dtype)| tensor(dtype, &samples(dtype, number)));
        let operands = operands.chain([tensor(DType::I8, &MASK.map(Int))]).collect();
        self.0.push(Case { name, operands, expected, write: Box::new(write) });
    }

    /// `op` is given the operands and then the mask, and its result starts with `expected`.
    fn once(
        &mut self,
        name: &str,
        operands: &[DType],
        expected: Tensor,
        op: impl Fn(&mut Lanes, &[Vector]) -> Vector + 'static,
    ) {
        let (dtypes, length) = (operands.to_vec(), expected.ty().elements());
        self.add(name, operands, expected, move |code, operands, out| {
            let operands = load(code, &dtypes, operands);
            let result = op(&mut code.lanes(VL), &operands);
            code.lanes(length).store(out, result);
        });
    }

    /// Runs `op` plainly, keeping a tail, and masked over old values.
    fn in_every_mode(
        &mut self,
        name: &str,
        operands: &[DType],
        result: DType,
        model: impl Fn(usize) -> Scalar,
        op: impl Fn(&mut Lanes, &[Vector]) -> Vector + 'static,
    ) {
        // Multiply-adds overwrite their first operand.
        let old = if operands.first() == Some(&result) { samples(result, 0) } else { vec![Int(9); LANES] };
        let element = |(mode, lane): (usize, usize)| match mode {
            _ if lane < VL && (mode < 2 || MASK[lane] == 1) => model(lane),
            0 => Int(0),
            _ => old[lane],
        };
        let expected: Vec<_> = (0..3 * LANES).map(|index| element((index / LANES, index % LANES))).collect();
        let dtypes = operands.to_vec();
        self.add(name, operands, tensor(result, &expected), move |code, operands, out| {
            let x = load(code, &dtypes, operands);
            let old = if x[0].ty.element == result { x[0] } else { code.lanes(LANES).splat(ty(result), 9) };
            let (mut v, mask) = (code.lanes(VL), x[dtypes.len()]);
            let (plain, kept) = (op(&mut v, &x), op(&mut v.keeping(old), &x));
            let masked = op(&mut v.masked(mask, old), &x);
            let place = |mode: usize| out.plus(mode * LANES * result.size());
            v.store(place(0), plain);
            code.lanes(LANES).store(place(1), kept);
            code.lanes(LANES).store(place(2), masked);
        });
    }

    /// With the second operand as a vector, unless `forms` is "x", and as a scalar, unless it is "v".
    fn elementwise(
        &mut self,
        (name, forms): (&str, &str),
        (operands, result): (&[DType], DType),
        model: impl Fn(&[Scalar]) -> Scalar,
        op: impl Fn(&mut Lanes, &[Vector], Operand) -> Vector + Copy + 'static,
    ) {
        for form in forms.chars() {
            let mut values: Vec<_> =
                operands.iter().enumerate().map(|(number, &dtype)| samples(dtype, number)).collect();
            let scalar = (form == 'x').then(|| values[1][6]);
            values.iter_mut().skip(1).zip(scalar).for_each(|(values, scalar)| values.fill(scalar));
            let model = |lane: usize| model(&values.iter().map(|values| values[lane]).collect::<Vec<_>>());
            let op = move |v: &mut Lanes, x: &[Vector]| op(v, x, scalar.map_or(x[1].into(), Operand::from));
            self.in_every_mode(&format!("{name}.v{form}"), operands, result, model, op);
        }
    }

    /// Runs at the tuned VLEN through C, and at a greater one through MLIR.
    fn check(self) -> (Verified, Kernel) {
        let mut program = Program::new(0);
        for Case { name, expected, .. } in &self.0 {
            let mut placeholder = Body::default();
            let zero = placeholder.constant(expected.dtype(), Int(0).cast(expected.dtype()));
            program.result(
                Op::Generic(Generic::map(placeholder.yielding(zero))),
                expected.shape(),
                expected.dtype(),
                name.clone(),
            );
        }
        let (program, mut cases) = (program.verified(), self.0.iter());
        let kernel = KernelBuilder::new(&program, Vec::new()).build("kernel", |layer| {
            let case = cases.next().unwrap();
            let operands: Vec<_> = case.operands.iter().map(|x| layer.constant("in", x.bytes().clone())).collect();
            let out = layer.result();
            let (bytes, byte) = (case.expected.bytes().len(), Type::new(DType::U8, Lmul::M8));
            layer.code.strips(bytes, byte.lanes(128), |code, start, vl| {
                let mut v = code.lanes(vl);
                let zeros = v.splat(byte, 0);
                v.store(out.plus(start), zeros);
            });
            (case.write)(&mut layer.code, &operands, out);
            Ok(Placement::Accelerator)
        });
        let kernel = Kernel { cpu: Vectors::new(128).cpu(), ..kernel.unwrap() };
        let expected: Vec<_> = self.0.into_iter().map(|case| case.expected).collect();
        for (route, actual) in [(Route::C, 128), (Route::Mlir, 512)] {
            check_kernel(&Machine { tuned: 128, actual }, (&program, &kernel), [&[], &expected], route, None);
        }
        (program, kernel)
    }
}

/// The operands, and then the mask.
fn load(code: &mut Builder, dtypes: &[DType], addresses: &[Address]) -> Vec<Vector> {
    let mut v = code.lanes(LANES);
    let places = dtypes.iter().chain(&[DType::I8]).zip(addresses);
    let mut vectors: Vec<_> = places.map(|(&dtype, address)| v.load(ty(dtype), address.clone())).collect();
    vectors[dtypes.len()] = v.compare(Comparison::Ne, vectors[dtypes.len()], 0);
    vectors
}

#[test]
#[should_panic(expected = "vadd needs i32m2, not u32m2")]
fn operands_must_agree() {
    let mut code = Builder::default();
    let mut v = code.lanes(VL);
    let [a, b] = [DType::I32, DType::U32].map(|dtype| v.splat(ty(dtype), 1));
    v.add(a, b);
}
