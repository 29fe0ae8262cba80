//! Has a C compiler hold the published header to `abi.rs`: every field's type and offset, and every constant.

use merlin_plugin::{ErrorKind, abi::*};
use std::ffi::{c_char, c_void};
use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

const HEADER: &str = include_str!("../include/merlin_plugin.h");

/// How C spells a Rust type.
trait Spelt {
    fn c() -> String;
}

macro_rules! spell {
    ($($rust:ty = $c:literal),*) => { $(impl Spelt for $rust { fn c() -> String { $c.into() } })* };
}
spell!(() = "void", c_void = "void", bool = "bool", u8 = "uint8_t", u32 = "uint32_t", u64 = "uint64_t");
spell!(usize = "size_t", Api = "MerlinApi", Bytes = "MerlinBytes", Call = "MerlinCall", Error = "MerlinError");
spell!(Host = "MerlinHost", Loan = "MerlinLoan", Message = "MerlinMessage");

impl<T: Spelt> Spelt for *const T {
    fn c() -> String {
        format!("const {} *", T::c())
    }
}

impl<T: Spelt> Spelt for *mut T {
    fn c() -> String {
        format!("{} *", T::c())
    }
}

impl<T: Spelt> Spelt for Option<T> {
    fn c() -> String {
        T::c()
    }
}

macro_rules! spell_functions {
    ($(($($argument:ident),*))*) => { $(
        impl<R: Spelt, $($argument: Spelt),*> Spelt for unsafe extern "C" fn($($argument),*) -> R {
            fn c() -> String {
                format!("{} (*)({})", R::c(), [$($argument::c()),*].join(", "))
            }
        }
    )* };
}
spell_functions!((A)(A, B)(A, B, C)(A, B, C, D));

fn has_type(expression: &str, ty: &str) -> String {
    format!("__builtin_types_compatible_p(__typeof__({expression}), {ty})")
}

fn field<S: Spelt, F: Spelt>(name: &str, offset: usize, _: fn(S) -> F) -> [String; 2] {
    [format!("offsetof({}, {name}) == {offset}", S::c()), has_type(&format!("(({} *)0)->{name}", S::c()), &F::c())]
}

/// The pattern stops compiling when a struct gains a field that is not listed.
macro_rules! layout {
    ($name:ident: $($field:ident),* $(; $text:ident)?) => {{
        let _ = |$name { $($field: _,)* $($text: _)? }| ();
        let mut facts = vec![format!("sizeof({}) == {}", $name::c(), size_of::<$name>())];
        $(facts.extend(field(stringify!($field), offset_of!($name, $field), |it: $name| it.$field));)*
        // `c_char` is another name for `i8` or `u8`, so it has no spelling of its own.
        $(
            let _: fn($name) -> *const c_char = |it| it.$text;
            facts.push(format!("offsetof({}, {}) == {}", $name::c(), stringify!($text), offset_of!($name, $text)));
            facts.push(has_type(&format!("(({} *)0)->{}", $name::c(), stringify!($text)), "const char *"));
        )?
        facts
    }};
}

fn assertions() -> String {
    let constants = [
        ("ABI_MAJOR", MAJOR),
        ("ABI_MINOR", MINOR),
        ("FAILED", ErrorKind::Failed as u32),
        ("REFUSED", ErrorKind::Refused as u32),
        ("CANCELLED", ErrorKind::Cancelled as u32),
        ("DEFECT", ErrorKind::Defect as u32),
    ];
    let facts = [
        layout!(
            Api: struct_size, major, minor, error_free, describe, import, emit, compile, run, parse, gate, claim,
            translate, reference, rewrite
        ),
        layout!(Call: struct_size, host, target, request, reply, reply_context, borrow, reply_lending),
        layout!(Loan: token, release),
        layout!(Message: struct_size, json, blobs, blob_count),
        layout!(Host: struct_size, context, log, progress, cancelled, console),
        layout!(Error: struct_size, code; message),
        layout!(Bytes: data, size),
        vec![has_type(&format!("&{}", QUERY_SYMBOL.to_str().unwrap()), &Query::c())],
        constants.map(|(name, value)| format!("MERLIN_{name} == {value}")).into(),
    ];
    facts.concat().iter().map(|fact| format!("_Static_assert({fact}, \"{fact}\");\n")).collect()
}

/// The compiler's complaints.
fn compile(standard: &str, source: &str) -> String {
    let mut command = Command::new("cc");
    command.args([standard, "-Wall", "-Wextra", "-pedantic", "-fsyntax-only", "-xc", "-"]);
    let mut compiler = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("the tests need cc");
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    String::from_utf8(compiler.wait_with_output().unwrap().stderr).unwrap()
}

#[test]
fn the_header_stands_alone_and_agrees_with_the_rust() {
    assert_eq!(compile("-std=c99", HEADER), "");
    let complaints = compile("-std=c11", &format!("{HEADER}{}", assertions()));
    assert!(complaints.is_empty(), "make include/merlin_plugin.h agree with src/abi.rs:\n{complaints}");
}

#[test]
fn a_stale_header_is_caught() {
    for (from, to, fact) in [
        ("MerlinStage emit; ", "", "offsetof(MerlinApi, compile)"),
        ("uint64_t done", "uint32_t done", "->progress"),
        ("MERLIN_REFUSED = 2", "MERLIN_REFUSED = 5", "MERLIN_REFUSED == 2"),
    ] {
        let complaints = compile("-std=c11", &(HEADER.replace(from, to) + &assertions()));
        assert!(complaints.contains(fact), "{from}: {complaints}");
    }
}
