use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;

use super::definitions::definitions;
use super::language::Language;
use super::map::Progress;
use super::*;
use crate::repo::{Layer, RelPath};
use crate::testing::{Scratch, layer, seeded};

const SOURCES: [(&str, &str, &str); 9] = [
    (
        "a.rs",
        "struct Cart;\nimpl<T> Cart<T> {\n    fn total(&self) {}\n}\ntrait Sum { fn sum(); }\nconst TAX: u8 = 1;\n",
        "Cart Cart.total Sum Sum.sum TAX",
    ),
    (
        "a.py",
        "TAX = 1\nclass Cart:\n    @property\n    def total(self):\n        x = 1\nasync def pay(): pass\n",
        "TAX Cart Cart.total pay",
    ),
    (
        "a.js",
        "class Cart { total() {} }\nexport const pay = () => 1;\nfunction label() {}\n",
        "Cart Cart.total pay label",
    ),
    (
        "a.ts",
        "interface Item { price: number }\ntype Id = string;\nexport class Cart { total(): number { return 1 } }\n",
        "Item Id Cart Cart.total",
    ),
    ("a.tsx", "export function View() { return <div/> }\n", "View"),
    ("a.go", "package a\ntype Cart struct{}\nfunc (c *Cart) Total() {}\nfunc Pay() {}\n", "Cart Cart.Total Pay"),
    ("a.c", "#define TAX 1\nstruct cart { int n; };\nstatic int *total(void) { return 0; }\n", "TAX cart total"),
    ("a.cpp", "class Cart { void label() {} };\nint Cart::total() { return 1; }\n", "Cart Cart.label Cart.total"),
    ("A.java", "class Cart { int total() { return 1; } enum Kind { A } }\n", "Cart Cart.total Cart.Kind"),
];

fn indexed(scratch: &Scratch) -> (Arc<Map>, Progress) {
    let map = Map::new(&scratch.project);
    let progress = map.wait(Duration::from_secs(60));
    (map, progress)
}

fn outline(scratch: &Scratch, request: &str, budget: usize) -> Outline {
    let reader = Reader { budget, earlier: &[], may_see: &|_| true, redact: &str::to_owned };
    Outline::new(&indexed(scratch).0.files(), scratch.project.view(&Layer::new()), request, &reader)
}

#[test]
fn each_language_gives_its_definitions_however_the_file_is_saved() {
    for (name, source, expected) in SOURCES {
        for saved in [source.to_owned(), format!("\u{feff}{}", source.replace('\n', "\r\n"))] {
            let found = definitions(Language::of(Path::new(name)).unwrap(), saved.as_bytes());
            let names: Vec<&str> = found.iter().map(|definition| definition.name.as_str()).collect();
            assert!(
                expected.split(' ').all(|name| names.contains(&name)) && !names.contains(&"x"),
                "{name}: {names:?}"
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded(200))]
    #[test]
    fn damaged_source_gives_definitions_that_lie_within_it(which in 0..SOURCES.len(), at: prop::sample::Index, junk: Vec<u8>) {
        let (name, source, _) = SOURCES[which];
        let (start, end) = source.as_bytes().split_at(at.index(source.len()));
        let damaged = [start, &junk, end].concat();
        for definition in definitions(Language::of(Path::new(name)).unwrap(), &damaged) {
            prop_assert!(definition.bytes.end <= damaged.len() && !definition.name.contains('\n'));
            prop_assert!(!definition.signature(&damaged).contains('\n'));
        }
    }
}

#[test]
fn the_cache_spares_unchanged_files_and_survives_damage() {
    let scratch = Scratch::with(&[("a.py", "def a(): pass\n"), ("b.py", "def b(): pass\n"), ("c.txt", "words\n")]);
    assert_eq!([indexed(&scratch).1.read, indexed(&scratch).1.read], [3, 0]);
    scratch.write("a.py", "def changed(): pass\n");
    let (map, progress) = indexed(&scratch);
    assert_eq!((progress.read, map.files()[0].name_lines()), (1, "changed"));
    scratch.write("b.py", "def saved(): pass\n");
    assert!(map.refresh(&["b.py".into()]) && !map.refresh(&["".into()]));
    assert_eq!(map.wait(Duration::ZERO).read, 2);

    let cache = std::fs::read(&scratch.project.map_cache).unwrap();
    std::fs::write(&scratch.project.map_cache, &cache[..cache.len() - 3]).unwrap();
    assert_eq!(indexed(&scratch).0.files()[1].name_lines(), "saved");
}

#[test]
fn the_outline_leads_with_what_is_named_then_what_that_uses_and_keeps_its_budget() {
    let scratch = Scratch::with(&[
        ("shop/checkout.py", "def apply_discount(cart):\n    return half_up(cart)\n"),
        ("shop/money.py", "def half_up(cents):\n    return cents\n"),
        ("tests/test_checkout.py", "def test_nothing():\n    pass\n"),
    ]);
    for number in 0..200 {
        scratch.write(&format!("other/part{number}.py"), format!("def helper{number}(): pass\n"));
    }
    let found = outline(&scratch, "applying a discount loses a cent", 600);
    assert_eq!(
        found.files[..2].iter().map(RelPath::to_string).collect::<Vec<_>>(),
        ["shop/checkout.py", "shop/money.py"]
    );
    assert_eq!(outline(&scratch, "see part77.py", 600).files[0].to_string(), "other/part77.py");
    for budget in [0, 300, 700, 5_000] {
        assert!(outline(&scratch, "other helper parts", budget).text.len() <= budget);
    }
}

#[test]
fn completion_finds_scattered_letters_in_files_definitions_and_the_draft() {
    let scratch = Scratch::with(&[("src/shopping_cart.py", "def grand_total(): pass\n"), ("gone.py", "")]);
    let map = indexed(&scratch).0;
    let draft = layer(&[("new.py", Some("def fresh(): pass\n")), ("gone.py", None)]);
    for rebuilds in [false, true] {
        if rebuilds {
            map.rebuild_catalog();
        }
        let first = |query| {
            map.complete(&draft, query)
                .first()
                .map(|it| format!("{} {}", it.path, it.definition.clone().unwrap_or_default()))
        };
        assert_eq!(first("shcart").unwrap(), "src/shopping_cart.py ");
        assert_eq!([first("GrTot").unwrap(), first("cart#").unwrap()], ["src/shopping_cart.py grand_total"; 2]);
        assert_eq!((first("fresh").unwrap().as_str(), first("gone")), ("new.py fresh", None));
    }
}
