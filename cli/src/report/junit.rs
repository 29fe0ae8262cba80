//! A record as JUnit XML, which CI systems display.

use super::summary;
use crate::table::{distinct, printable, with_flags};
use merlin_driver::certify::record::{Case, Record, Status, USERS_WORD};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use std::io;

type Xml = Writer<Vec<u8>>;

pub fn render(record: &Record) -> io::Result<Vec<u8>> {
    let target = printable(&record.target);
    let exclusions = [("can never", &record.never), ("not yet", &record.not_yet)];
    let excluded = record.never.len() + record.not_yet.len();
    let skipped = excluded + record.cases.iter().filter(|case| case.status == Status::Incomplete).count();
    let failures = record.cases.iter().filter(|case| !case.status.is_success()).count();
    let counts =
        [("tests", record.cases.len() + excluded), ("failures", failures), ("errors", 0), ("skipped", skipped)];
    let counts = counts.map(|(key, count)| (key, count.to_string()));

    let test = |xml: &mut Xml, name: &str, body: &dyn Fn(&mut Xml) -> io::Result<()>| {
        let attributes = [("name", &*distinct(name)), ("classname", &*target)];
        xml.create_element("testcase").with_attributes(attributes).write_inner_content(body).map(drop)
    };
    let tests = |xml: &mut Xml| {
        record.cases.iter().try_for_each(|case| test(xml, &case.name, &|xml| outcome(xml, case)))?;
        for (kind, exclusion) in exclusions.iter().flat_map(|(kind, list)| list.iter().map(move |entry| (kind, entry)))
        {
            let message = printable(&format!("{kind}: {}", exclusion.reason));
            test(xml, &exclusion.name, &|xml| skip(xml, &message))?;
        }
        Ok(())
    };
    let mut xml = Writer::new_with_indent(Vec::new(), b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attribute(("name", &*target));
        let counts = counts.iter().map(|(key, count)| (*key, count.as_str()));
        suite.with_attributes(counts).write_inner_content(tests).map(drop)
    })?;
    Ok([xml.into_inner(), b"\n".to_vec()].concat())
}

fn skip(xml: &mut Xml, message: &str) -> io::Result<()> {
    xml.create_element("skipped").with_attribute(("message", message)).write_empty().map(drop)
}

fn outcome(xml: &mut Xml, case: &Case) -> io::Result<()> {
    if matches!(case.status, Status::Failed | Status::Declined) {
        let problems: Vec<_> = case.problems.iter().map(|problem| printable(problem)).collect();
        let attributes =
            [("type", &*case.status.to_string()), ("message", problems.first().map_or("", String::as_str))];
        xml.create_element("failure")
            .with_attributes(attributes)
            .write_text_content(BytesText::new(&problems.join("\n")))?;
    }
    let (ran, missing) = (summary::tiers_run(case), summary::tiers_missing(case));
    if case.status == Status::Incomplete {
        skip(xml, &format!("incomplete: {missing} did not run"))?;
    }
    let mut note = format!("status: {}\nran: {ran}\nrequired but not run: {missing}", case.status);
    if case.is_rtl_on_users_word() {
        note += &format!("\n{}", with_flags(USERS_WORD));
    }
    xml.create_element("system-out").write_text_content(BytesText::new(&note)).map(drop)
}
