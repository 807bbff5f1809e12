//! The bindings for UR: what all releases share, once, and for each release what is its own.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use quote::ToTokens;
use syn::Item;

use super::{Bindings, builder, listing};
use crate::releases::{self, VERSIONS};
use crate::sdk::Sdk;

#[path = "../../../api/sys/src/fingerprint.rs"]
mod fingerprint;

/// Slots that Intel's packaged loader has and its headers leave out: the release, and the function
/// that comes next. The end-to-end tests check every release's layout against its loader.
const HIDDEN_SLOTS: &[(&str, &str)] = &[("2025.3", "urEnqueueNativeCommandExp")];
const HIDDEN: &str = "urEnqueueReservedExp";

struct Release {
    name: &'static str,
    bindings: Bindings,
    /// The functions of all tables, in order.
    slots: Vec<String>,
    /// What its loader exports.
    exports: Vec<String>,
    /// The fingerprint of its libsycl, if the loader is built into that.
    built_in: Option<u64>,
}

impl Release {
    fn read(sdk: &Sdk, version: &'static str) -> Result<Self> {
        let (name, prefix) = (releases::name(version), sdk.release(version));
        let include = ["include/unified-runtime", "include"].map(|it| prefix.join(it));
        let include = include.iter().find(|it| it.join("ur_api.h").exists());
        let include = include.with_context(|| format!("oneAPI {version} has no ur_api.h"))?;
        let mut bindings = Bindings::new(
            builder()
                .header(include.join("ur_api.h").to_string_lossy())
                .clang_args(["-include", "stdbool.h"])
                .allowlist_item("(ur|UR_).*")
                .blocklist_item("ur_.*_params_t|ur_function_t")
                .layout_tests(false),
        )?;
        bindings.functions.push(syn::parse_str(&format!("fn {HIDDEN}()"))?);
        // 2025.3 has no `ur_ddi.h`. This file lists the slots of all tables in order.
        let slots = fs::read_to_string(include.join("ur_api_funcs.def"))?
            .lines()
            .filter_map(|line| line.strip_prefix("_UR_API(")?.strip_suffix(')'))
            .filter(|function| !function.starts_with("urLoader"))
            .flat_map(|function| {
                let hidden = HIDDEN_SLOTS.contains(&(name, function)).then_some(HIDDEN);
                hidden.into_iter().chain([function]).map(String::from)
            })
            .collect();
        let built_in = built_in(&prefix.join("lib"))?;
        let exports = exports(&prefix.join("lib/libur_loader.so.0"))?;
        Ok(Self { name, bindings, slots, exports, built_in })
    }

    /// A function is in the table with the longest name that begins its own, or that table's `Exp`
    /// twin.
    fn getter(&self, function: &str) -> Result<&str> {
        let suffix = if function.ends_with("Exp") { "ExpProcAddrTable" } else { "ProcAddrTable" };
        let holds = |getter: &&String| {
            let table = getter.strip_prefix("urGet").and_then(|it| it.strip_suffix(suffix));
            table.is_some_and(|table| function[2..].starts_with(table))
        };
        let getter = self.exports.iter().filter(holds).max_by_key(|getter| getter.len());
        Ok(getter.with_context(|| format!("{function} belongs to no table of {}", self.name))?)
    }

    /// Each constant's name, type and value.
    fn constants(&self) -> impl Iterator<Item = [String; 3]> {
        self.bindings.items.iter().filter_map(|item| match item {
            Item::Const(it) => Some([text(&it.ident), text(&it.ty), text(&it.expr)]),
            _ => None,
        })
    }

    fn constant(&self, name: &str) -> Option<String> {
        self.constants().find(|[own, ..]| own == name).map(|[.., value]| value)
    }
}

fn text(tokens: &impl ToTokens) -> String {
    tokens.to_token_stream().to_string()
}

fn exports(library: &Path) -> Result<Vec<String>> {
    let bytes = fs::read(library)?;
    let names = fingerprint::dynamic_names(&bytes)
        .with_context(|| format!("{} exports nothing", library.display()))?;
    Ok(names.split(|&byte| byte == 0).map(|name| String::from_utf8_lossy(name).into()).collect())
}

fn built_in(folder: &Path) -> Result<Option<u64>> {
    let mut files = fs::read_dir(folder)?.filter_map(|entry| Some(entry.ok()?.path()));
    let libsycl = files.find(|path| path.file_stem().is_some_and(|it| it == "libsycl.so"));
    let bytes = fs::read(libsycl.context("a release has no libsycl")?)?;
    let needs_loader = bytes.split(|&byte| byte == 0).any(|text| text == b"libur_loader.so.0");
    Ok(fingerprint::of_strings(&bytes, |part| &bytes[part]).filter(|_| !needs_loader))
}

/// `types.rs`, `functions.rs` and `releases.rs`.
pub fn generate(sdk: &Sdk) -> Result<[String; 3]> {
    let all: Vec<_> = VERSIONS.iter().map(|it| Release::read(sdk, it)).collect::<Result<_>>()?;
    let (functions, tables) = functions(&all)?;
    Ok([types(&all)?, functions, releases(&all, &tables)?])
}

/// Every release's items. A constant that has changed its value is left to `Constants`.
fn types(all: &[Release]) -> Result<String> {
    let (mut order, mut forms) = (Vec::new(), BTreeMap::<String, Option<String>>::new());
    for (release, item) in
        all.iter().flat_map(|it| it.bindings.items.iter().map(move |item| (it, item)))
    {
        let name = match item {
            Item::Const(it) => text(&it.ident),
            Item::Struct(it) => text(&it.ident),
            Item::Union(it) => text(&it.ident),
            Item::Type(it) => text(&it.ident),
            _ => text(item),
        };
        let form = forms.entry(name.clone()).or_insert_with(|| {
            order.push(name.clone());
            Some(text(item))
        });
        if *form != Some(text(item)) {
            let is_constant = matches!(item, Item::Const(_));
            ensure!(
                is_constant,
                "{name} changes in {}, and needs a name for each form",
                release.name
            );
            *form = None;
        }
    }
    let items: String = order.iter().filter_map(|name| Some(forms[name].clone()? + "\n")).collect();
    let results = order.iter().filter(|name| name.starts_with("UR_RESULT_"));
    let names: String = results.map(|name| format!("{name} => Some(\"{name}\"),\n")).collect();
    Ok(format!(
        "{items}\n\npub fn result_name(result: ur_result_t) -> Option<&'static str> {{\
         match result {{ {names} _ => None }} }}\n"
    ))
}

/// Every form of every function, and each release's tables of them.
fn functions(all: &[Release]) -> Result<(String, Vec<String>)> {
    // Each is a field, a function and its parameters. A later form's field names its release.
    let mut forms: Vec<(String, &str, String)> = Vec::new();
    let (mut getters, mut tables) = (Vec::new(), Vec::new());
    for release in all {
        let mut slots = Vec::new();
        for name in &release.slots {
            let parameters = release.bindings.parameters(name)?;
            let same = forms.iter().position(|form| form.1 == name && form.2 == parameters);
            let index = same.unwrap_or_else(|| {
                let is_first = forms.iter().all(|form| form.1 != name);
                let later = format!("{name}_{}", release.name.replace('.', "_"));
                forms.push((if is_first { name.clone() } else { later }, name, parameters));
                forms.len() - 1
            });
            slots.push((release.getter(name)?, index));
        }
        let mut listed = String::new();
        for table in slots.chunk_by(|a, b| a.0 == b.0) {
            let (getter, slots) = (table[0].0, Vec::from_iter(table.iter().map(|slot| slot.1)));
            writeln!(listed, "Table {{ getter: {getter:?}, slots: &{slots:?} }},")?;
            getters.push(getter);
        }
        tables.push(listed);
    }
    getters.sort_unstable();
    getters.dedup();
    let getters: String = getters.iter().map(|getter| format!("            {getter}\n")).collect();
    let line = |(field, name, parameters): &(_, _, _)| {
        format!("            {field} = {name}({parameters});\n")
    };
    let functions = listing("functions", &forms.iter().map(line).collect::<String>());
    Ok((format!("{functions}\n{}", listing("getters", &getters)), tables))
}

fn releases(all: &[Release], tables: &[String]) -> Result<String> {
    let mut seen = BTreeMap::<String, Vec<String>>::new();
    for [name, _, value] in all.iter().flat_map(Release::constants) {
        seen.entry(name).or_default().push(value);
    }
    seen.retain(|name, values| {
        let varies = values.len() < all.len() || values.iter().any(|it| *it != values[0]);
        varies && !name.ends_with("FORCE_UINT32")
    });
    let fields: String = seen.keys().map(|name| format!("pub {name}: Option<u32>,\n")).collect();
    let mut listed = String::new();
    for (release, tables) in all.iter().zip(tables) {
        let known = seen.keys().filter_map(|name| Some((name, release.constant(name)?)));
        let constants: String = known.map(|(name, it)| format!("{name}: Some({it}),\n")).collect();
        let is_query = |[name, kind, _]: &[String; 3]| {
            kind == "ur_device_info_t" && !name.ends_with("FORCE_UINT32")
        };
        let queries = Vec::from_iter(release.constants().filter(is_query).map(|[.., it]| it));
        writeln!(
            listed,
            "Release {{ name: {:?}, fingerprint: {:#x}, built_in: {}, tables: &[{tables}], device_queries: &[{}], \
             constants: Constants {{ {constants} ..NONE }} }},",
            release.name,
            fingerprint::of_exports(release.exports.iter().map(String::as_bytes)),
            release.built_in.map_or("None".into(), |it| format!("Some({it:#x})")),
            queries.join(", "),
        )?;
    }
    Ok(format!(
        "use crate::{{Release, Table}};\n\n\
         #[derive(Debug)]\npub struct Constants {{ {fields} }}\n\n\
         const NONE: Constants = Constants {{ {} }};\n\n\
         pub static RELEASES: &[Release] = &[{listed}];\n",
        seen.keys().map(|name| format!("{name}: None,\n")).collect::<String>(),
    ))
}
