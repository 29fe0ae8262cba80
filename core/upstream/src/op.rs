//! Upstream Merlin's opcodes. An attribute that a file may omit is an `Option`, so it prints as it was read.

use merlin_buffer::op::Window;
use merlin_buffer::{DType, Scalar};
use serde::{Deserialize, Serialize};

/// One of the opcodes of `abi_version` 0.1. Handles and accumulators are values like any other.
#[derive(Clone, Debug, PartialEq)]
pub enum UpstreamOp {
    /// `src`, or with `scale` its f32 product with one factor for each column (or row, on axis 0).
    ResPack {
        src: String,
        scale: Option<String>,
        dequant_axis: Option<usize>,
    },
    /// `resident` only chooses between the two names of the opcode.
    Matmul {
        lhs: String,
        rhs: String,
        resident: bool,
    },
    Commit {
        src: String,
        epilogue: Epilogue,
    },
    Evict,
    /// `kernel` is `[kh, kw, ci, co]`; the weight and the result are matrices.
    Conv2d {
        ifm: String,
        weight: String,
        kernel: [usize; 4],
        sliding: Sliding,
        epilogue: Epilogue,
    },
    BatchedMatmul {
        a: String,
        w: String,
        output_dtype: Option<DType>,
    },
    AttentionQk {
        q: String,
        k: String,
        epilogue: Epilogue,
    },
    AttentionPv {
        p: String,
        v: String,
        epilogue: Epilogue,
    },
    BiasAdd {
        src: String,
        bias: String,
        epilogue: Epilogue,
    },
    /// `bound_lsb` is the error that upstream allows a target.
    ResidualAdd {
        lhs: String,
        rhs: String,
        scales: [f64; 2],
        bound_lsb: u32,
        epilogue: Epilogue,
    },
    Movement {
        src: String,
        output_dtype: Option<DType>,
    },
    VectorMap {
        lhs: String,
        rhs: Option<String>,
        combine: Option<Combine>,
        activation: Option<Vec<StageName>>,
    },
    /// The sum of all elements.
    Vreduce {
        src: String,
    },
    MaxPool2d {
        src: String,
        epilogue: Epilogue,
    },
    /// `dst` may be `src` itself, which has the new shape from then on.
    RowMajorView {
        src: String,
        source_shape: Vec<usize>,
        shape: Vec<usize>,
    },
    /// Works on each row in f64 and yields f32.
    RowWise {
        src: String,
        function: RowFunction,
        output_dtype: Option<DType>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum RowFunction {
    RmsNorm {
        gamma: String,
        eps: Option<f64>,
    },
    /// Each element is first multiplied by `scale`, and then put through the soft cap.
    Softmax {
        scale: Option<f64>,
        softcap: Option<f64>,
    },
    Gelu,
    Softcap {
        cap: f64,
    },
    Rope {
        theta: Option<f64>,
    },
}

pub const DEFAULT_EPS: f64 = 1e-5;
pub const DEFAULT_THETA: f64 = 10_000.0;
pub const DEFAULT_REQUANT_SHIFT: i64 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Combine {
    #[default]
    Add,
    Mul,
    Identity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StageName {
    #[serde(alias = "bias")]
    BiasAdd,
    Requant,
    AccScale,
    Relu,
    Maxpool,
}

/// The stages that run on a command's sums, and the attributes that they take.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Epilogue {
    pub stages: Option<Vec<StageName>>,
    pub output_dtype: Option<DType>,
    pub bias: Option<String>,
    pub requant_shift: Option<i64>,
    pub acc_scale: Option<f64>,
    pub pool_in_dims: Option<[usize; 2]>,
    pub pool_size: Option<[usize; 2]>,
    pub pool_stride: Option<[usize; 2]>,
    pub pool_padding: Option<[usize; 4]>,
    pub pool_pad_value: Option<Scalar>,
}

impl Epilogue {
    pub fn stages(&self) -> &[StageName] {
        self.stages.as_deref().unwrap_or_default()
    }

    /// The shift of a `requant` stage, given the document's. Beyond 62 places nothing is left of an i32 anyway.
    pub fn shift(&self, default: i64) -> u32 {
        self.requant_shift.unwrap_or(default).clamp(0, 62) as u32
    }

    /// The image that a `maxpool` stage sees in the rows, and its window; `None` if an attribute is missing.
    pub fn pooling(&self) -> Option<([usize; 2], Window)> {
        let sliding = Sliding { stride: Some(self.pool_stride?), padding: self.pool_padding, dilation: None };
        Some((self.pool_in_dims?, sliding.window(self.pool_size?)))
    }
}

/// How a convolution's window moves. Padding is top, left, bottom, right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sliding {
    pub stride: Option<[usize; 2]>,
    pub padding: Option<[usize; 4]>,
    pub dilation: Option<[usize; 2]>,
}

impl Sliding {
    pub fn window(&self, size: [usize; 2]) -> Window {
        Window::sliding(size, self.stride, self.padding, self.dilation)
    }
}

/// Defines `target` as the patch matrix of the NHWC leaf `source`.
#[derive(Clone, Debug, PartialEq)]
pub struct Im2colRecipe {
    pub source: String,
    pub target: String,
    /// `[kh, kw, ci]`.
    pub kernel: [usize; 3],
    pub sliding: Sliding,
    pub extra: serde_json::Map<String, serde_json::Value>,
}

impl Im2colRecipe {
    pub fn window(&self) -> Window {
        self.sliding.window([self.kernel[0], self.kernel[1]])
    }
}

impl UpstreamOp {
    pub fn opcode(&self) -> &'static str {
        match self {
            Self::ResPack { .. } => "RES_PACK",
            Self::Matmul { resident: true, .. } => "MATMUL_RESIDENT",
            Self::Matmul { .. } => "MATMUL",
            Self::Commit { .. } => "COMMIT",
            Self::Evict => "EVICT",
            Self::Conv2d { .. } => "CONV2D",
            Self::BatchedMatmul { .. } => "BATCHED_MATMUL",
            Self::AttentionQk { .. } => "ATTENTION_QK",
            Self::AttentionPv { .. } => "ATTENTION_PV",
            Self::BiasAdd { .. } => "BIAS_ADD",
            Self::ResidualAdd { .. } => "RESIDUAL_ADD",
            Self::Movement { .. } => "MOVEMENT",
            Self::VectorMap { .. } => "VECTOR_MAP",
            Self::Vreduce { .. } => "VREDUCE",
            Self::MaxPool2d { .. } => "MAXPOOL2D",
            Self::RowMajorView { .. } => "ROW_MAJOR_VIEW",
            Self::RowWise { function, .. } => match function {
                RowFunction::RmsNorm { .. } => "RMSNORM",
                RowFunction::Softmax { .. } => "SOFTMAX",
                RowFunction::Gelu => "GELU",
                RowFunction::Softcap { .. } => "SOFTCAP",
                RowFunction::Rope { .. } => "ROPE",
            },
        }
    }

    /// The names that the op reads, a fused bias included.
    pub fn operands(&self) -> Vec<&str> {
        let fused = self.epilogue().filter(|epilogue| epilogue.stages().contains(&StageName::BiasAdd));
        let bias = fused.and_then(|epilogue| epilogue.bias.as_deref());
        self.keyed_operands().into_iter().map(|(_, name)| name).chain(bias).collect()
    }

    /// The operands other than `dst`, each under its key in the JSON.
    pub fn keyed_operands(&self) -> Vec<(&'static str, &str)> {
        let (first, second) = match self {
            Self::Evict => return Vec::new(),
            Self::ResPack { src, scale, .. } => (("src", src), scale.as_ref().map(|scale| ("scale", scale))),
            Self::Matmul { lhs, rhs, .. } | Self::ResidualAdd { lhs, rhs, .. } => (("lhs", lhs), Some(("rhs", rhs))),
            Self::Conv2d { ifm, weight, .. } => (("ifm", ifm), Some(("weight", weight))),
            Self::BatchedMatmul { a, w, .. } => (("a", a), Some(("w", w))),
            Self::AttentionQk { q, k, .. } => (("q", q), Some(("k", k))),
            Self::AttentionPv { p, v, .. } => (("p", p), Some(("v", v))),
            Self::BiasAdd { src, bias, .. } => (("src", src), Some(("bias", bias))),
            Self::VectorMap { lhs, rhs, .. } => (("lhs", lhs), rhs.as_ref().map(|rhs| ("rhs", rhs))),
            Self::RowWise { src, function: RowFunction::RmsNorm { gamma, .. }, .. } => {
                (("src", src), Some(("gamma", gamma)))
            }
            Self::Commit { src, .. }
            | Self::Movement { src, .. }
            | Self::Vreduce { src }
            | Self::MaxPool2d { src, .. }
            | Self::RowMajorView { src, .. }
            | Self::RowWise { src, .. } => (("src", src), None),
        };
        [first].into_iter().chain(second).map(|(key, name)| (key, name.as_str())).collect()
    }

    pub fn epilogue(&self) -> Option<&Epilogue> {
        match self {
            Self::Commit { epilogue, .. }
            | Self::Conv2d { epilogue, .. }
            | Self::AttentionQk { epilogue, .. }
            | Self::AttentionPv { epilogue, .. }
            | Self::BiasAdd { epilogue, .. }
            | Self::ResidualAdd { epilogue, .. }
            | Self::MaxPool2d { epilogue, .. } => Some(epilogue),
            _ => None,
        }
    }

    /// The stages that run on the op's sums or, where it has none, on its `src`.
    pub fn stages(&self) -> &[StageName] {
        match self {
            Self::BiasAdd { .. } => &[StageName::BiasAdd],
            Self::MaxPool2d { epilogue: Epilogue { stages: None, .. }, .. } => {
                &[StageName::AccScale, StageName::Maxpool]
            }
            Self::VectorMap { activation, .. } => activation.as_deref().unwrap_or_default(),
            _ => self.epilogue().map(Epilogue::stages).unwrap_or_default(),
        }
    }

    /// The tensor that a `bias_add` stage adds.
    pub fn bias(&self) -> Option<&str> {
        match self {
            Self::BiasAdd { bias, .. } => Some(bias),
            _ => self.epilogue()?.bias.as_deref(),
        }
    }

    pub fn output_dtype(&self) -> Option<DType> {
        match self {
            Self::BatchedMatmul { output_dtype, .. }
            | Self::Movement { output_dtype, .. }
            | Self::RowWise { output_dtype, .. } => *output_dtype,
            _ => self.epilogue()?.output_dtype,
        }
    }

    /// Whether `dst` is a result of the program whatever its role.
    pub fn yields_result(&self) -> bool {
        !matches!(
            self,
            Self::ResPack { .. }
                | Self::Matmul { .. }
                | Self::Evict
                | Self::VectorMap { .. }
                | Self::Vreduce { .. }
                | Self::MaxPool2d { .. }
                | Self::RowMajorView { .. }
        )
    }
}
