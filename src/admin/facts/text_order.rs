//! Sorts texts that have long beginnings in common, as paths do.
//!
//! They are sorted by a few bytes at a time, held in an integer, and only those that tie go on to the next
//! bytes. So a common beginning is read once for each text, and not once for each comparison.

/// A key's last byte tells how much text was left, which puts a text before those that it begins.
const STEP_BYTES: usize = size_of::<u64>() - 1;

/// The numbers below `count` in the order of their texts, with only one of those whose texts are equal.
pub fn distinct_in_order<'a>(count: usize, text: impl Fn(usize) -> &'a str) -> Vec<usize> {
    let mut keyed: Vec<_> = (0..count).map(|number| (0, number)).collect();
    let mut order = Vec::with_capacity(count);
    // The next in order is on top. Each has the count of bytes that its texts have in common.
    let mut groups = vec![(&mut keyed[..], 0)];
    while let Some((group, common)) = groups.pop() {
        match *group {
            [] => {}
            [(_, only)] => order.push(only),
            [(key, first), ..] if common > 0 && is_last(key) => order.push(first),
            _ => {
                group.iter_mut().for_each(|(key, number)| *key = key_of(&text(*number).as_bytes()[common..]));
                group.sort_unstable_by_key(|&(key, _)| key);
                let ties = group.chunk_by_mut(|a, b| a.0 == b.0);
                groups.extend(ties.rev().map(|tie| (tie, common + STEP_BYTES)));
            }
        }
    }
    order
}

fn key_of(rest: &[u8]) -> u64 {
    let bytes = rest.first_chunk().copied();
    let bytes = bytes.unwrap_or_else(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
    u64::from_be_bytes(bytes) & !0xff | rest.len().min(STEP_BYTES + 1) as u64
}

fn is_last(key: u64) -> bool {
    usize::from(key as u8) <= STEP_BYTES
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    proptest! {
        #[test]
        fn the_order_is_that_of_a_sorted_set(
            parts in vec(vec(select(&["\0", "a", "é", "/shared", "/long/shared/part"][..]), 0..5), 0..200)
        ) {
            let texts: Vec<String> = parts.iter().map(|parts| parts.concat()).collect();
            let order = distinct_in_order(texts.len(), |number| &texts[number]);
            let sorted: Vec<_> = order.into_iter().map(|number| &texts[number]).collect();
            prop_assert_eq!(sorted, Vec::from_iter(BTreeSet::from_iter(&texts)));
        }
    }
}
