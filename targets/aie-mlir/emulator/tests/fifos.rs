//! What object FIFOs do that no C++ source can ask for. The rest is tested through `merlin run`.

use merlin_aie_emulator::{HostCode, build, run};
use merlin_plugin::{Context, Host, Target};
use std::path::Path;
use std::sync::Mutex;

const OBJECT: &str = "memref<1xi32>";
const PRODUCE: u8 = 0;
const CONSUME: u8 = 1;

/// Feeds 1 to 5, and prints four results of each core.
const HOST: &str = r#"#include "aie_host.h"
#include <stdio.h>
int main(void) {
    int in[] = {1, 2, 3, 4, 5}, out[8];
    aie_feed("in", in, 5);
    aie_run(0);
    aie_drain("a", out, 4);
    aie_drain("b", out + 4, 4);
    for (int at = 0; at < 8; at++) printf("%d ", out[at]);
}"#;

#[test]
fn each_consumer_of_a_broadcast_slides_its_own_window() {
    assert_eq!(emulate(2, &release(1)), Ok("3 5 7 9 2 6 12 20 ".into()));
}

#[test]
fn an_end_holds_no_more_than_the_depth() {
    check_fails(1, &release(1), "acquires 2 objects of in (line 5), whose depth is 1");
}

#[test]
fn only_what_is_held_is_released() {
    check_fails(2, &release(3), "releases 3 objects of in (line 5), but holds 2");
}

#[test]
fn an_object_is_not_used_after_its_release() {
    let late = release(1) + &format!("\nmemref.store %z, %old[%zero] : {OBJECT}");
    check_fails(2, &late, "writes at byte 0 of the 4 in an object of in (line 5), which it does not hold");
}

#[track_caller]
fn check_fails(depth: usize, release: &str, message: &str) {
    let error = emulate(depth, release).unwrap_err();
    assert!(error.contains(message), "{error}");
}

fn release(count: usize) -> String {
    format!(r#""aie.objectfifo.release"() <{{{}}}> : () -> ()"#, end("in", CONSUME, count))
}

fn end(fifo: &str, port: u8, size: usize) -> String {
    format!("objFifo_name = @{fifo}, port = {port} : i32, size = {size} : i32")
}

/// For ever, sends `operation` of the two oldest inputs.
fn core(tile: &str, operation: &str, release: &str) -> String {
    let view = format!("!aie.objectfifosubview<{OBJECT}>");
    let access = |objects, index| {
        format!(r#""aie.objectfifo.subview.access"(%{objects}) <{{index = {index} : i32}}> : ({view}) -> {OBJECT}"#)
    };
    let (input, output) = (end("in", CONSUME, 2), end(tile, PRODUCE, 1));
    let (old, new, result) = (access("in", 0), access("in", 1), access("out", 0));
    format!(
        r#"%core_{tile} = "aie.core"(%{tile}) ({{
             cf.br ^loop
           ^loop:
             %zero = arith.constant 0 : index
             %in = "aie.objectfifo.acquire"() <{{{input}}}> : () -> {view}
             %out = "aie.objectfifo.acquire"() <{{{output}}}> : () -> {view}
             %old = {old}
             %new = {new}
             %result = {result}
             %x = memref.load %old[%zero] : {OBJECT}
             %y = memref.load %new[%zero] : {OBJECT}
             %z = {operation} %x, %y : i32
             memref.store %z, %result[%zero] : {OBJECT}
             "aie.objectfifo.release"() <{{{output}}}> : () -> ()
             {release}
             cf.br ^loop
           }}) : (index) -> index"#
    )
}

fn emulate(depth: usize, release: &str) -> Result<String, String> {
    let fifo =
        |name| format!(r#"sym_name = "{name}", elemNumber = {depth} : i32, elemType = !aie.objectfifo<{OBJECT}>"#);
    let module = format!(
        r#""aie.device"() <{{device = 4 : i32}}> ({{
             %shim = "aie.tile"() <{{col = 1 : i32, row = 0 : i32}}> : () -> index
             %a = "aie.tile"() <{{col = 1 : i32, row = 2 : i32}}> : () -> index
             %b = "aie.tile"() <{{col = 1 : i32, row = 3 : i32}}> : () -> index
             "aie.objectfifo"(%shim, %a, %b) <{{{}}}> : (index, index, index) -> ()
             "aie.objectfifo"(%a, %shim) <{{{}}}> : (index, index) -> ()
             "aie.objectfifo"(%b, %shim) <{{{}}}> : (index, index) -> ()
             {}
             {}
           }}) : () -> ()"#,
        fifo("in"),
        fifo("a"),
        fifo("b"),
        core("a", "arith.addi", release),
        core("b", "arith.muli", release),
    );
    let target = Target { llvm_directory: std::env::var_os("MERLIN_LLVM_BIN").map(Into::into), ..Target::default() };
    let console = Console::default();
    let context = &Context { target: &target, host: &console };
    let write = |folder: &Path| std::fs::write(folder.join("main.c"), HOST).map(|()| vec!["main.c"]);
    let executable = build(context, &module, HostCode::C(&write));
    run(context, &executable.unwrap()).map_err(|error| error.message)?;
    Ok(String::from_utf8(console.0.into_inner().unwrap()).unwrap())
}

#[derive(Default)]
struct Console(Mutex<Vec<u8>>);

impl Host for Console {
    fn console(&self, text: &[u8]) {
        self.0.lock().unwrap().extend(text);
    }
}
