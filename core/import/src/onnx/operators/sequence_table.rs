//! The table's rows for sequences, and for the layers that work along one: recurrences and attention.

use super::recurrent::{Cell, recurrent};
use super::{Operator, attention, rotary, sequences};

const RECURRENT: &[&str] = &[
    "activation_alpha",
    "activation_beta",
    "activations",
    "clip",
    "direction",
    "hidden_size",
    "input_forget",
    "layout",
    "linear_before_reset",
];
const ATTENTION: &[&str] = &[
    "is_causal",
    "kv_num_heads",
    "left_window_size",
    "q_num_heads",
    "qk_matmul_output_mode",
    "right_window_size",
    "scale",
    "softcap",
    "softmax_precision",
];
const PROJECTING: &[&str] = &[
    "do_rotary",
    "mask_filter_value",
    "num_heads",
    "past_present_share_buffer",
    "qkv_hidden_sizes",
    "scale",
    "unidirectional",
];
const GROUPED: &[&str] = &[
    "causal",
    "do_rotary",
    "kv_num_heads",
    "local_window_size",
    "num_heads",
    "qk_output",
    "rotary_interleaved",
    "scale",
    "smooth_softmax",
    "softcap",
];
const ROTARY: &[&str] = &["interleaved", "is_packed_batching", "num_heads", "rotary_embedding_dim", "scale"];

pub(super) fn operator(qualified_type: &str) -> Option<Operator> {
    let row = |most_inputs, attributes, translate| Some(Operator { most_inputs, attributes, translate });
    match qualified_type {
        "Attention" => row(7, ATTENTION, attention::standard),
        "ConcatFromSequence" => row(1, &["axis", "new_axis"], sequences::concat),
        "GRU" => row(6, RECURRENT, |node| recurrent(node, Cell::Gru)),
        "LSTM" => row(8, RECURRENT, |node| recurrent(node, Cell::Lstm)),
        "RNN" => row(6, RECURRENT, |node| recurrent(node, Cell::Plain)),
        "RotaryEmbedding" => row(4, &["interleaved", "num_heads", "rotary_embedding_dim"], rotary::standard),
        "SequenceAt" => row(2, &[], sequences::at),
        "SequenceConstruct" => row(usize::MAX, &[], sequences::construct),
        "SequenceEmpty" => row(0, &["dtype"], sequences::construct),
        "SequenceErase" => row(2, &[], sequences::erase),
        "SequenceInsert" => row(3, &[], sequences::insert),
        "SequenceLength" => row(1, &[], sequences::length),
        "SplitToSequence" => row(2, &["axis", "keepdims"], sequences::split),
        "com.microsoft.Attention" => row(6, PROJECTING, attention::projecting),
        "com.microsoft.DynamicQuantizeLSTM" => row(12, RECURRENT, |node| recurrent(node, Cell::Lstm)),
        "com.microsoft.GroupQueryAttention" => row(12, GROUPED, attention::grouped),
        "com.microsoft.MultiHeadAttention" => {
            row(8, &["mask_filter_value", "num_heads", "scale", "unidirectional"], attention::multi_head)
        }
        "com.microsoft.QAttention" => row(9, PROJECTING, attention::quantized),
        "com.microsoft.RotaryEmbedding" => row(4, ROTARY, rotary::of_runtime),
        _ => None,
    }
}
