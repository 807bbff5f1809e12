//! Says which kernel before is which kernel after.
//!
//! A compiler numbers the lambdas of a function, so adding one renames all that follow, and gives
//! their old names to others. Names that differ only in such numbers, or in line numbers, form a
//! *family*. Within a family, kernels are recognised by their [`Signature`]s and their order, much as
//! `diff` aligns the lines of two files. Those that remain in doubt become one group, whose sum is
//! right whichever is which.
//!
//! Times are no evidence, since matching the nearest times would hide the very changes that are
//! sought. Nor are launch sites: a rebuild replaces the binary in which the old ones are looked up.

use std::collections::BTreeMap;

use crate::report::Resources;

/// The extensions of the source files whose line numbers a name can hold.
const SOURCE_EXTENSIONS: [&str; 10] =
    [".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hh", ".hpp", ".hxx", ".py"];

/// What a rebuild leaves as it is in a kernel that was not edited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Signature {
    launches: u64,
    groups: Option<u64>,
    group_size: Option<u64>,
    registers: Option<u32>,
    local_memory: Option<u32>,
}

impl Signature {
    pub fn of(launches: u64, resources: Option<&Resources>) -> Self {
        match resources {
            Some(&Resources { groups, group_size, registers, local_memory, .. }) => {
                Self { launches, groups, group_size, registers, local_memory }
            }
            None => Self { launches, ..Self::default() },
        }
    }
}

/// A kernel of one side, or anything else that has a name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Member<'a> {
    pub name: &'a str,
    pub signature: Signature,
}

/// The names before and the names after that make one row. A new kernel has none before, one that is
/// gone has none after, and kernels that cannot be told apart have several.
pub(super) type Group<'a> = [Vec<&'a str>; 2];

/// Puts each member of the two sides into exactly one group.
pub(super) fn groups<'a>(sides: [Vec<Member<'a>>; 2]) -> Vec<Group<'a>> {
    let mut families = BTreeMap::<String, [Vec<Member<'a>>; 2]>::new();
    for (side, mut members) in sides.into_iter().enumerate() {
        members.sort_by_cached_key(|member| split_numbers(member.name).1);
        for member in members {
            families.entry(split_numbers(member.name).0).or_default()[side].push(member);
        }
    }
    families.values().flat_map(|[before, after]| match_family(before, after)).collect()
}

/// Matches the members of a family, which are in the order of their numbers.
fn match_family<'a>(before: &[Member<'a>], after: &[Member<'a>]) -> Vec<Group<'a>> {
    if let ([old], [new]) = (before, after) {
        return vec![pair(old, new)];
    }
    let mut anchors = unchanged_pairs(before, after);
    let is_all_explained = anchors.len() == before.len().min(after.len());
    let keeps_name = |&(old, new): &(usize, usize)| before[old].name == after[new].name;
    let keep_order = anchors.is_sorted_by_key(|&(_, new)| new);
    // If no name came or went, an edited kernel may just happen to have another's old signature.
    let may_be_chance = have_same_names(before, after) && !anchors.iter().all(keeps_name);

    let mut groups = Vec::new();
    if !is_all_explained && keep_order && !may_be_chance {
        let (mut old_start, mut new_start) = (0, 0);
        for &(old, new) in anchors.iter().chain([&(before.len(), after.len())]) {
            groups.extend(match_stretch(&before[old_start..old], &after[new_start..new]));
            (old_start, new_start) = (old + 1, new + 1);
        }
    } else {
        if !is_all_explained {
            anchors.retain(keeps_name);
        }
        let old_rest = without(before, anchors.iter().map(|&(old, _)| old));
        let new_rest = without(after, anchors.iter().map(|&(_, new)| new));
        groups.extend(leave_unmatched(&old_rest, &new_rest));
    }
    groups.extend(anchors.iter().map(|&(old, new)| pair(&before[old], &after[new])));
    groups
}

/// The indices of the members whose signature occurs equally often on both sides, paired in their
/// order, and sorted by the index before.
fn unchanged_pairs(before: &[Member<'_>], after: &[Member<'_>]) -> Vec<(usize, usize)> {
    let mut by_signature = BTreeMap::<Signature, [Vec<usize>; 2]>::new();
    for (side, members) in [before, after].into_iter().enumerate() {
        for (index, member) in members.iter().enumerate() {
            by_signature.entry(member.signature).or_default()[side].push(index);
        }
    }
    let balanced = by_signature.into_values().filter(|[old, new]| old.len() == new.len());
    let mut pairs: Vec<_> = balanced.flat_map(|[old, new]| old.into_iter().zip(new)).collect();
    pairs.sort_unstable();
    pairs
}

/// Matches the members that lie between the same two unchanged ones.
fn match_stretch<'a>(before: &[Member<'a>], after: &[Member<'a>]) -> Vec<Group<'a>> {
    if have_same_names(before, after) {
        return before.iter().zip(after).map(|(old, new)| pair(old, new)).collect();
    }
    match (before, after) {
        ([old], [new]) if old.signature.launches == new.signature.launches => vec![pair(old, new)],
        _ => leave_unmatched(before, after),
    }
}

/// Takes the members for new or gone if only one side has any, and otherwise for one group.
fn leave_unmatched<'a>(before: &[Member<'a>], after: &[Member<'a>]) -> Vec<Group<'a>> {
    if before.len().min(after.len()) > 0 && before.len().max(after.len()) > 1 {
        return vec![[before, after].map(|side| side.iter().map(|member| member.name).collect())];
    }
    let gone = before.iter().map(|old| [vec![old.name], Vec::new()]);
    gone.chain(after.iter().map(|new| [Vec::new(), vec![new.name]])).collect()
}

fn pair<'a>(old: &Member<'a>, new: &Member<'a>) -> Group<'a> {
    [vec![old.name], vec![new.name]]
}

fn have_same_names(before: &[Member<'_>], after: &[Member<'_>]) -> bool {
    before.iter().map(|old| old.name).eq(after.iter().map(|new| new.name))
}

fn without<'a>(members: &[Member<'a>], indices: impl Iterator<Item = usize>) -> Vec<Member<'a>> {
    let mut rest: Vec<Option<Member<'a>>> = members.iter().copied().map(Some).collect();
    for index in indices {
        rest[index] = None;
    }
    rest.into_iter().flatten().collect()
}

/// Splits a name into its family's name and the numbers that a rebuild can change. Those are the
/// numbers in `{lambda()#2}`, `$_2` and `solver.cpp:12:5`, and in `UlvE0_` if the name is mangled.
fn split_numbers(name: &str) -> (String, Vec<u64>) {
    let is_mangled = name.contains("Ul") && !name.contains([' ', ':']);
    let mut family = String::new();
    let mut numbers = Vec::new();
    let mut rest = name;
    while let Some(start) = rest.find(|character: char| character.is_ascii_digit()) {
        family.push_str(&rest[..start]);
        let tail = rest[start..].trim_start_matches(|character: char| character.is_ascii_digit());
        let digits = &rest[start..rest.len() - tail.len()];

        let is_lambda = (family.ends_with('#') && tail.starts_with('}'))
            || family.ends_with("$_")
            || (is_mangled && family.ends_with('E') && tail.starts_with('_'));
        let file = family.strip_suffix("::").or(family.strip_suffix(':'));
        let is_position =
            file.is_some_and(|file| SOURCE_EXTENSIONS.iter().any(|ending| file.ends_with(ending)));
        if is_lambda || is_position {
            numbers.push(digits.parse().unwrap_or(u64::MAX));
        } else {
            family.push_str(digits);
        }
        rest = tail;
    }
    family.push_str(rest);
    (family, numbers)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Matches two versions of a function. Each character is a lambda, and equal characters have equal
    /// signatures. A digit is launched once, and a letter often. Each group is written as the
    /// positions before, `>`, and the positions after.
    fn matched(before: &str, after: &str) -> String {
        let names: Vec<String> =
            (1..10).map(|number| format!("f::{{lambda()#{number}}}")).collect();
        let members = |lambdas: &str| -> Vec<Member<'_>> {
            let signatures = lambdas.chars().map(|lambda| Signature {
                launches: if lambda.is_ascii_digit() { 1 } else { 100 },
                registers: Some(lambda.into()),
                ..Signature::default()
            });
            names
                .iter()
                .zip(signatures)
                .map(|(name, signature)| Member { name, signature })
                .collect()
        };
        let positions = |names: Vec<&str>| -> String {
            names.iter().map(|name| split_numbers(name).1[0].to_string()).collect()
        };
        let groups = groups([members(before), members(after)]).into_iter();
        let mut texts: Vec<String> = groups.map(|group| group.map(positions).join(">")).collect();
        texts.sort();
        texts.join(" ")
    }

    #[test]
    fn lambdas_follow_an_insertion_a_removal_and_a_swap() {
        assert_eq!(matched("abc", "nabc"), "1>2 2>3 3>4 >1");
        assert_eq!(matched("abc", "ac"), "1>1 2> 3>2");
        assert_eq!(matched("abc", "cba"), "1>3 2>2 3>1");
        assert_eq!(matched("aab", "naab"), "1>2 2>3 3>4 >1");
    }

    #[test]
    fn an_edited_lambda_is_known_by_its_name_or_by_its_neighbours() {
        assert_eq!(matched("abc", "ABC"), "1>1 2>2 3>3");
        assert_eq!(matched("ab", "bb"), "1>1 2>2");
        assert_eq!(matched("abc", "naBc"), "1>2 2>3 3>4 >1");
    }

    #[test]
    fn a_lambda_in_the_place_of_another_is_new_if_it_is_not_launched_as_often() {
        assert_eq!(matched("abc", "na1c"), "1>2 2> 3>4 >1 >3");
    }

    #[test]
    fn lambdas_in_doubt_become_one_group() {
        assert_eq!(matched("aab", "aaab"), "12>123 3>4");
        assert_eq!(matched("ab", "nAb"), "1>12 2>3");
        // Either all three have changed, or one came and another went.
        assert_eq!(matched("abcd", "nabd"), "123>123 4>4");
    }

    #[test]
    fn only_the_numbers_of_lambdas_and_lines_are_left_out_of_a_family() {
        for (name, family, numbers) in [
            ("f<2>::{lambda(id<1>)#12}::k3", "f<2>::{lambda(id<1>)#}::k3", &[12][..]),
            ("main::$_4", "main::$_", &[4]),
            ("(lambda at a2.cpp:120:7)", "(lambda at a2.cpp::)", &[120, 7]),
            ("Z4mainEUliE0_", "Z4mainEUliE_", &[0]),
            ("step #2 of level:3", "step #2 of level:3", &[]),
        ] {
            assert_eq!(split_numbers(name), (family.into(), numbers.into()));
        }
    }

    proptest! {
        #[test]
        fn every_lambda_is_in_one_group(before in "[abc1]{0,6}", after in "[abc1]{0,6}") {
            let text = matched(&before, &after);
            for (side, lambdas) in [before, after].iter().enumerate() {
                let groups = text.split_whitespace().map(|group| group.split('>').nth(side).unwrap());
                let mut positions: Vec<char> = groups.flat_map(str::chars).collect();
                positions.sort_unstable();
                prop_assert_eq!(String::from_iter(positions), &"123456"[..lambdas.len()]);
            }
        }

        /// One lambda is added anywhere, and any one is edited.
        #[test]
        fn no_lambda_is_paired_with_another(
            before in "[a-d]{2,6}",
            edited in 0..6_usize,
            place in 0..7_usize,
            added in "[n1]",
        ) {
            let (edited, place) = (edited % before.len(), place % (before.len() + 1));
            let mut after = before.clone();
            after.replace_range(edited..=edited, "E");
            after.insert_str(place, &added);

            for group in matched(&before, &after).split(' ') {
                if let &[old, b'>', new] = group.as_bytes() {
                    let shift = u8::from(usize::from(old - b'1') >= place);
                    prop_assert_eq!(new, old + shift, "{} to {}: {}", before, after, group);
                }
            }
        }
    }
}
