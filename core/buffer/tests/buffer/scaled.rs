//! Block-scaled products: their rounding, their nest for other targets, and what the verifier asks of them.

use merlin_buffer::op::Scaled;
use merlin_buffer::passes::Lowering;
use merlin_buffer::{Command, CommandBuffer, DType, Declaration, Op, Role, Scalar, Tensor, TensorType, reference};

fn product(operands: [Tensor; 4]) -> CommandBuffer {
    let [lhs, rhs] = [0, 1].map(|side| operands[side].shape());
    let result = TensorType::new([&lhs[..lhs.len() - 1], &rhs[rhs.len() - 1..]].concat(), DType::Bf16);
    let mut buffer = CommandBuffer::default();
    for (name, values) in ["a", "b", "sa", "sb"].into_iter().zip(operands) {
        buffer.tensors.insert(name.into(), Declaration { role: Some(Role::Input), ..Declaration::constant(values) });
    }
    buffer.tensors.insert("y".into(), Declaration::new(result, Role::Output));
    let op = Scaled { lhs: "a".into(), rhs: "b".into(), scales: ["sa", "sb"].map(String::from) };
    buffer.commands.push(Command::new(Op::Scaled(op), "y"));
    buffer
}

/// The result, which the op as a file holds it and the op as a nest must both give.
fn result(buffer: CommandBuffer) -> Vec<f64> {
    let program = CommandBuffer::from_json(&buffer.to_json()).unwrap().verify().unwrap();
    let nest = Lowering::new(&program, &[], &mut |_, _| ()).unwrap().finish().program;
    assert!(matches!(nest.commands()[0].op, Op::Generic(_)));
    let values =
        |program| Vec::from_iter(reference::run(program, &nest.default_inputs())[0].values().map(Scalar::as_f64));
    assert_eq!(format!("{:?}", values(&nest)), format!("{:?}", values(&program)));
    values(&program)
}

fn filled(shape: [usize; 2], dtype: DType, value: f64) -> Tensor {
    Tensor::from_fn(TensorType::new(shape, dtype), |_| Scalar::Float(value))
}

fn of_equal_terms(depth: usize, [a, b, sa, sb]: [f64; 4]) -> CommandBuffer {
    let [sa, sb] = [sa, sb].map(|scale| filled([1, 1], DType::U8, scale));
    product([filled([1, depth], DType::F8E4M3, a), filled([depth, 1], DType::F8E4M3, b), sa, sb])
}

#[test]
fn thirty_two_equal_products_give_the_published_values() {
    for (operands, expected) in [
        ([1.875, 1.875, 127.0, 127.0], 118.0),
        ([4.0, 4.0, 127.0, 127.0], 512.0),
        ([4.0, 4.5, 127.0, 127.0], f64::INFINITY),
        ([3.5, 3.5, 124.0, 129.0], 192.0),
    ] {
        assert_eq!(result(of_equal_terms(32, operands)), [expected]);
    }
}

#[test]
fn the_nest_agrees_on_every_code_and_scale() {
    let mut drawn = 0;
    // The mask keeps elements small in most cases, or nearly every sum would overflow.
    for (dtype, mask) in [
        (DType::F8E4M3, 0xff),
        (DType::F8E4M3, 0xbf),
        (DType::F8E4M3, 0x9f),
        (DType::F6E3M2, 0x2f),
        (DType::F4E2M1, 0x0f),
    ] {
        let mut bytes = |shape: &[usize], dtype, mask: u8| {
            let ty = TensorType::new(shape, dtype);
            drawn += 1;
            let bytes =
                Vec::from_iter((0..ty.elements()).map(|at| merlin_buffer::stimulus::mix(at, 0, drawn) as u8 & mask));
            Tensor::from_bytes(ty, bytes).unwrap()
        };
        let operands = [
            bytes(&[2, 9, 64], dtype, mask),
            bytes(&[64, 11], dtype, mask),
            bytes(&[2, 2, 9], DType::I8, 0xff),
            bytes(&[2, 11], DType::U8, 0xff),
        ];
        let values = result(product(operands));
        assert!(mask == 0xff || values.iter().filter(|value| value.is_normal()).count() > 50, "{values:?}");
    }
}

#[test]
fn what_has_no_meaning_is_refused() {
    let refusal = |buffer: CommandBuffer| buffer.verify().unwrap_err().to_string();
    assert!(refusal(of_equal_terms(48, [1.0; 4])).contains("whole blocks of 32"));
    assert!(refusal(of_equal_terms(64, [1.0; 4])).contains("the scales of `a` are bytes of shape [2, 1]"));
    let mut buffer = of_equal_terms(32, [1.0; 4]);
    buffer.tensors["a"] = Declaration::constant(filled([1, 32], DType::F8E5M2, 1.0));
    assert!(refusal(buffer.clone()).contains("only f8E4M3FN and floats of six or four bits"));
    buffer.tensors["a"] =
        Declaration::constant(Tensor::from_bytes(TensorType::new([1, 32], DType::F4E2M1), vec![16; 32]).unwrap());
    assert!(refusal(buffer).contains("has only 4 bits"));
}
