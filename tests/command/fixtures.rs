//! What a released version wrote still loads.

use std::collections::BTreeMap;

use crate::{Shell, number};

fn fields(recipe: &str) -> BTreeMap<&str, &str> {
    recipe.split(',').map(|field| field.split_once('=').unwrap()).collect()
}

#[test]
fn released_recipes_load_whole_and_give_exact_products() {
    let shell = Shell::new();
    let mut multiplied = 0;
    for line in include_str!("../fixtures/recipes.txt").lines().chain(include_str!("../fixtures/recipes-2.txt").lines())
    {
        let (plan, (options, stored)) =
            (shell.json(&format!("cogemm plan {line}")), line.split_once("--plan ").unwrap());
        let printed = plan["recipe"].as_str().unwrap();
        let (mut old, mut new) = (fields(stored), fields(printed));
        // Where no sizes were stored, all ranks that share a tile relayed it: those along n for A, m for B and k for C.
        let (staged, grid) = (old.remove("staged").unwrap(), old["grid"].split('x').collect::<Vec<_>>());
        let whole =
            [('A', 1), ('B', 0), ('C', 2)].map(|(name, dim)| if staged.contains(name) { grid[dim] } else { "1" });
        assert_eq!(new.remove("relays").unwrap_or("1x1x1"), old.remove("relays").unwrap_or(&whole.join("x")), "{line}");
        assert_eq!(new, old);
        assert_eq!(shell.json(&format!("cogemm plan {options} --plan {printed}"))["recipe"], printed);
        if number(&plan["ranks"]) <= 8.0 {
            let run = shell.json(&format!("cogemm bench {line} --beta 1 --repeat 1"));
            assert!(run["correct"] == true && run["recipe"] == plan["recipe"], "{run}");
            multiplied += 1;
        }
    }
    assert_eq!(multiplied, 10);
}

#[test]
fn a_released_recording_replays_whole() {
    let replay = Shell::new().json(r#"cogemm replay "$ROOT/tests/fixtures/recording.txt" --repeat 1"#);
    let mut products = Vec::new();
    for product in replay["products"].as_array().unwrap() {
        assert_eq!(product["correct"], true, "{product}");
        let numbers = ["line", "m", "n", "k", "ranks", "calls"].map(|field| number(&product[field]) as usize);
        products.push((numbers, ["type", "op"].map(|field| product[field].as_str().unwrap())));
    }
    products.sort_unstable();
    let recorded = [
        ([2, 30, 30, 30, 2, 3], ["f64", "NT"]),
        ([5, 40, 40, 40, 3, 3], ["f64", "NT"]),
        ([7, 20, 20, 20, 2, 2], ["f64", "NT"]),
        ([11, 6, 4, 2, 2, 1], ["c32", "NT"]),
        ([13, 9, 7, 5, 4, 1], ["c64", "CT"]),
    ];
    assert_eq!(products, recorded);
    assert!(replay["cut_off_line"].is_null());
}

#[test]
fn a_released_recording_of_other_routines_replays_whole() {
    let replay = Shell::new().json(r#"cogemm replay "$ROOT/tests/fixtures/recording-2.txt" --repeat 1"#);
    let mut calls = Vec::new();
    for call in replay["products"].as_array().unwrap() {
        assert_eq!(call["correct"], true, "{call}");
        let numbers = ["line", "n", "ranks", "calls"].map(|field| number(&call[field]) as usize);
        calls.push((numbers, ["routine", "type"].map(|field| call[field].as_str().unwrap())));
    }
    calls.sort_unstable();
    let recorded = [
        ([2, 30, 2, 2], ["gemm", "f64"]),
        ([5, 24, 2, 1], ["herk", "c64"]),
        ([7, 12, 2, 2], ["trsm", "f32"]),
        ([10, 32, 2, 1], ["potrf", "f64"]),
        ([12, 16, 2, 2], ["hegst", "c64"]),
        ([15, 14, 2, 1], ["add", "f64"]),
        ([17, 15, 2, 2], ["redistribute", "c32"]),
    ];
    assert_eq!(calls, recorded);
    assert!(replay["cut_off_line"].is_null() && replay["wall_seconds"].is_null());
}

#[test]
fn a_released_recording_with_wall_times_replays_whole() {
    let replay = Shell::new().json(r#"cogemm replay "$ROOT/tests/fixtures/recording-3.txt" --repeat 1"#);
    assert!(replay["products"].as_array().unwrap().iter().all(|call| call["correct"] == true), "{replay}");
    assert_eq!([&replay["calls"], &replay["wall_seconds"]].map(number), [8.0, 0.525]);
}
