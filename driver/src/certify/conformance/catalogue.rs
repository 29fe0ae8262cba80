//! The cases of each family of work, and what a contract's units say about each.

use super::programs::{self, ALIGNED};
use merlin_buffer::DType;
use merlin_buffer::generic::Binary;
use merlin_buffer::op::Window;
use merlin_contracts::{ComputeUnit, Family, SemanticCapability, UnitKind};
use merlin_upstream::Document;

/// Where a contract stands on a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    /// The contract rules it out, for this reason.
    Denied(&'static str),
    /// It can be built from what the contract claims. A backend may decline it, but not get it wrong.
    Implied,
    /// It must be offloaded, and right.
    Stated,
}

pub type Entry = (&'static str, Claim, Document);

/// `units` are those that take `family` on `dtype`. The one that claims most decides each case.
pub fn entries(family: Family, dtype: DType, units: &[&ComputeUnit]) -> Vec<Entry> {
    let best = |claim: &dyn Fn(&ComputeUnit, Option<&SemanticCapability>) -> Claim| {
        let of_unit = |unit: &&ComputeUnit| {
            let applies = |entry: &&SemanticCapability| {
                let lists = entry.dtypes.iter().any(|name| merlin_contracts::dtype::same(name, &dtype.to_string()));
                entry.family == family && (lists || entry.dtypes.is_empty())
            };
            let declared =
                unit.semantic_capabilities.iter().filter(applies).map(|entry| match entry.composed_with[..] {
                    [] => claim(unit, Some(entry)),
                    _ => Claim::Denied("the contract claims this only fused with other work (composed_with)"),
                });
            declared.max().unwrap_or_else(|| claim(unit, None))
        };
        units.iter().map(of_unit).max().expect("some unit takes the family")
    };
    let plain = best(&|_, _| Claim::Stated);
    let any_size = best(&|_, entry| match entry.and_then(|entry| entry.arbitrary_mnk) {
        Some(false) => Claim::Denied("the contract says arbitrary_mnk: false"),
        _ => Claim::Stated,
    });
    let implied = plain.min(Claim::Implied);
    match family {
        Family::Contraction => {
            let batch = best(&|_, entry| match entry {
                Some(entry) if entry.batch == Some(false) => Claim::Denied("the contract says batch: false"),
                Some(entry) if entry.ranks.is_empty() || entry.ranks.contains(&3) => Claim::Stated,
                _ => Claim::Implied,
            });
            let convolution = any_size.min(best(&|unit, _| match unit.ops.iter().any(|op| op.starts_with("conv")) {
                true => Claim::Stated,
                false => Claim::Implied,
            }));
            let scaling = |kinds: &[&str], denial| {
                best(&|unit, _| match unit.scaling.as_deref() {
                    Some(kind) if kinds.contains(&kind) => Claim::Stated,
                    _ => Claim::Denied(denial),
                })
            };
            let per_tensor = scaling(&["per_tensor", "per_channel"], "no unit has per_tensor or per_channel scaling");
            let per_channel = scaling(&["per_channel"], "no unit has per_channel scaling");
            let padded = Window { pad_before: [1, 1], pad_after: [1, 1], ..Window::dense([3, 3]) };
            let strided = Window { stride: [2, 1], dilation: [1, 2], pad_after: [1, 2], ..Window::dense([3, 2]) };
            let mut entries = vec![
                ("aligned", plain, programs::matmul(dtype, [ALIGNED; 3])),
                ("deep", plain, programs::matmul(dtype, [ALIGNED, 64 * ALIGNED, ALIGNED])),
                ("many_tiles", plain, programs::matmul(dtype, [5 * ALIGNED, 3 * ALIGNED, 4 * ALIGNED])),
                ("one_element", any_size, programs::matmul(dtype, [1; 3])),
                ("one_row", any_size, programs::matmul(dtype, [1, 70, 45])),
                ("tails", any_size, programs::matmul(dtype, [17, 35, 19])),
                ("constant_weights", implied, programs::constant_weights(dtype)),
                ("batched", batch, programs::batched(dtype)),
                ("bias_relu", implied, programs::bias_relu(dtype)),
                ("conv_padded", convolution, programs::convolution(dtype, padded)),
                ("conv_strided_dilated", convolution, programs::convolution(dtype, strided)),
            ];
            // Scales are f32, so a command buffer has none for wider sums.
            if dtype != DType::F64 {
                entries.extend([
                    ("scale_per_tensor", per_tensor, programs::scaled(dtype, 1)),
                    ("scale_per_channel", per_channel, programs::scaled(dtype, ALIGNED)),
                    ("chained", per_tensor.min(implied), programs::chained(dtype)),
                ]);
            }
            entries
        }
        Family::Movement => vec![
            ("aligned", plain, programs::copy(dtype, [ALIGNED; 2])),
            ("tails", any_size, programs::copy(dtype, [17, 35])),
        ],
        Family::ElementwiseMap => {
            // An array maps elements in its accumulator, so it need have no arithmetic in the operands' own type.
            let lanes = best(&|unit, _| match unit.kind {
                UnitKind::Systolic | UnitKind::Spatial => Claim::Implied,
                _ => Claim::Stated,
            });
            // A unit of narrow floats need have no f32.
            let sums = if dtype.is_float() && dtype.size() < 4 { implied } else { plain };
            vec![
                ("bias_add", sums, programs::bias_add(dtype.of_sums())),
                ("add", lanes, programs::elementwise(dtype, Binary::Add)),
                ("multiply", lanes, programs::elementwise(dtype, Binary::Mul)),
            ]
        }
        Family::Reduction => vec![("row_sums", plain, programs::row_sums(dtype))],
        // Upstream's opcodes compute in 32 bits.
        Family::Attention | Family::Normalization | Family::Softmax if dtype == DType::F64 => Vec::new(),
        Family::Attention => vec![
            ("scores", plain, programs::upstream("ATTENTION_QK", dtype, &[("q", ALIGNED), ("k", ALIGNED)])),
            ("values", plain, programs::upstream("ATTENTION_PV", dtype, &[("p", ALIGNED), ("v", ALIGNED)])),
        ],
        Family::Normalization if dtype.is_float() => {
            vec![("rmsnorm", plain, programs::upstream("RMSNORM", dtype, &[("src", ALIGNED), ("gamma", 1)]))]
        }
        Family::Softmax if dtype.is_float() => {
            vec![("rows", plain, programs::upstream("SOFTMAX", dtype, &[("src", ALIGNED)]))]
        }
        Family::Normalization | Family::Softmax | Family::Synchronization => Vec::new(),
    }
}

/// For a block-scaled format whose elements have this type. Whether sizes may be ragged is left to the target.
pub fn block_scaled(family: Family, element: &str) -> Vec<Entry> {
    let product = |name, claim, batch, extents| (name, claim, programs::block_scaled_product(element, batch, extents));
    match family {
        Family::Contraction => vec![
            product("aligned", Claim::Stated, 1, [ALIGNED; 3]),
            product("deep", Claim::Stated, 1, [ALIGNED, 64 * ALIGNED, ALIGNED]),
            product("many_tiles", Claim::Stated, 1, [5 * ALIGNED, 3 * ALIGNED, 5 * ALIGNED]),
            product("batched_tails", Claim::Implied, 3, [17, 2 * ALIGNED, 19]),
        ],
        Family::Attention => vec![("fused", Claim::Stated, programs::block_scaled_attention(element))],
        _ => Vec::new(),
    }
}
