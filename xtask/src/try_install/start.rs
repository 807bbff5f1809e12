//! Does what the manual tells a new user to do: the first report of docs/install.md, and then
//! docs/tutorial.md.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use super::machine::{NO_CUPTI, printed_by};
use super::{FEW_STEPS, Installed, KERNEL};

const FIRST_REPORT_HEADING: &str = "\n## A first report\n";
/// The folder that the first report's commands install oneAPI into.
pub const ONEAPI_PREFIX: &str = "sycl";
/// The program that they build, and its source.
const EXAMPLE: &str = "heat";
const SOURCE: &str = "heat.cpp";

/// Follows the archive's own manual in `folder`, and returns the program that it built. All that the
/// manual does not say is where urtick and the driver are, and that the example takes few steps.
pub fn follow_the_manual(folder: &Path, installed: &Installed) -> Result<PathBuf> {
    let install = fs::read_to_string(installed.archive.join("docs/install.md"))?;
    let tutorial = fs::read_to_string(installed.archive.join("docs/tutorial.md"))?;
    let bin = installed.archive.join("bin");
    let source = printed_by(Command::new(bin.join("urtick")).arg("example"), KERNEL)?;
    let script = first_report(&install)?.to_owned() + &tutorial_script(&tutorial, &source)?;

    let mut path = vec![bin];
    path.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    let mut shell = Command::new("bash");
    shell
        .args(["-e", "-c", &script])
        .current_dir(folder)
        .env("PATH", env::join_paths(path)?)
        .env("LD_LIBRARY_PATH", &installed.driver)
        .env("XDG_CACHE_HOME", folder.join(".cache"))
        .envs([NO_CUPTI, FEW_STEPS]);
    let printed = printed_by(&mut shell, "will run on urtick")?;

    for expected in ["Wall time", KERNEL, "Before: 3 fine runs", "(Device -> Pinned)"] {
        ensure!(printed.contains(expected), "the manual's steps lack {expected:?}:\n{printed}");
    }
    let cited = source_lines(&tutorial);
    ensure!(
        cited.is_subset(&source_lines(&printed)),
        "the tutorial cites the lines {cited:?} of {SOURCE}, but its steps print:\n{printed}"
    );
    eprintln!("ok: the first report of docs/install.md, and docs/tutorial.md");
    Ok(folder.join(EXAMPLE))
}

/// The language and the text of each fenced block of a page.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

fn first_report(install: &str) -> Result<&str> {
    let section = install.split_once(FIRST_REPORT_HEADING).unwrap_or_default().1;
    let (_, commands) = blocks(section).next().context("docs/install.md has no first report")?;
    Ok(commands)
}

/// The tutorial's commands. Each of its diffs becomes a command that writes the changed source.
fn tutorial_script(tutorial: &str, source: &str) -> Result<String> {
    let mut script = String::new();
    let mut source = source.to_owned();
    for (language, text) in blocks(tutorial) {
        match language {
            "sh" => script += text,
            "diff" => {
                source = apply(text, &source)?;
                script += &format!("cat > {SOURCE} <<'END'\n{source}END\n");
            }
            _ => {}
        }
    }
    Ok(script)
}

/// Applies a diff whose hunks have no line numbers, so each has to fit in exactly one place.
fn apply(diff: &str, source: &str) -> Result<String> {
    let mut source = source.to_owned();
    for hunk in diff.split("@@\n") {
        // The first line break keeps a hunk from matching the end of a longer line.
        let mut old = String::from("\n");
        let mut new = String::from("\n");
        for line in hunk.split_inclusive('\n') {
            match line.split_at_checked(1) {
                Some(("-", text)) => old += text,
                Some(("+", text)) => new += text,
                Some((" ", text)) => {
                    old += text;
                    new += text;
                }
                _ => bail!("{line:?} is no line of a diff"),
            }
        }
        let places = source.matches(&old).count();
        ensure!(places == 1, "this hunk fits {SOURCE} in {places} places:\n{hunk}");
        source = source.replace(&old, &new);
    }
    Ok(source)
}

/// The line numbers that a text gives as places, such as the 12 of `heat.cpp:12`.
fn source_lines(text: &str) -> BTreeSet<u32> {
    let prefix = format!("{SOURCE}:");
    let number = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    text.split(&prefix).skip(1).filter_map(number).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TUTORIAL: &str = include_str!("../../../docs/tutorial.md");
    const EXAMPLE_SOURCE: &str = include_str!("../../../examples/start/heat.cpp");

    #[test]
    fn the_tutorials_diffs_apply_to_the_example_and_fix_both_faults() {
        let script = tutorial_script(TUTORIAL, EXAMPLE_SOURCE).unwrap();

        let (_, last_version) = script.rsplit_once("<<'END'").unwrap();
        for fault in ["new float[", "queue.wait()"] {
            assert!(EXAMPLE_SOURCE.contains(fault), "{fault}");
            assert!(!last_version.contains(fault), "{fault}");
        }
    }

    #[test]
    fn a_hunk_has_to_fit_in_exactly_one_place() {
        let source = "{\na\nb\na\nc\n";
        assert_eq!(apply("-a\n+d\n c\n@@\n-b\n", source).unwrap(), "{\na\nd\nc\n");
        assert!(apply("-a\n", source).is_err());
        assert!(apply("-e\n", source).is_err());
    }
}
