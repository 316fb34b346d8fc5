use fastrand::Rng;

use super::*;
use crate::planning::plan::Order;

/// An axis, and the class of each of its indices by the plain definition.
fn random_axis(rng: &mut Rng, len: usize) -> (Axis, Vec<usize>) {
    if rng.u8(..4) == 0 {
        let cuts: Vec<usize> = (0..=len).filter(|&cut| cut == 0 || cut == len || rng.u8(..20) == 0).collect();
        let classes = (0..len).map(|index| cuts.iter().filter(|&&cut| cut <= index).count() - 1).collect();
        return (Axis::cuts(cuts), classes);
    }
    let (first, block, procs) = (rng.usize(1..12), rng.usize(1..7), rng.usize(1..5));
    let classes = (0..len).map(|index| if index < first { 0 } else { (1 + (index - first) / block) % procs }).collect();
    (Axis::cyclic(len, first, block, procs), classes)
}

fn local(classes: &[usize], index: usize) -> usize {
    classes[..index].iter().filter(|&&class| class == classes[index]).count()
}

#[test]
fn axes_number_their_indices_as_defined() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..500 {
        let len = rng.usize(1..90);
        let (axis, classes) = random_axis(&mut rng, len);
        for (index, &class) in classes.iter().enumerate() {
            let spot = axis.locate(index);
            assert_eq!((spot.class, spot.local), (class, local(&classes, index)));
            assert_eq!(axis.global(class, spot.local).0, index);
            assert_eq!(axis.class_start(class), classes.iter().filter(|&&other| other < class).count());
            assert_eq!([index, index + 1].map(|end| axis.count_below(class, end)), [spot.local, spot.local + 1]);
        }
        assert_eq!(Some(axis.longest_class()), (0..axis.classes()).map(|class| axis.class_len(class)).max());
    }
}

#[test]
fn an_intersection_lists_each_index_once() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..1000 {
        let len = rng.usize(1..400);
        let ((axis, classes), (other, other_classes)) = (random_axis(&mut rng, len), random_axis(&mut rng, len));
        let mut by_position: Vec<usize> = (0..len).collect();
        by_position.sort_by_key(|&index| classes[index]);
        let start = rng.usize(..len);
        let positions = start..rng.usize(start..=len);
        let mut found = Vec::new();
        Order::new(axis).intersect(&positions, &other, |class, span| {
            for (run, i) in (0..span.count).flat_map(|run| (0..span.len).map(move |i| (run, i))) {
                found.push((
                    span.tile.start + run * span.tile.step + i,
                    class,
                    span.local.start + run * span.local.step + i,
                ));
            }
        });
        found.sort();
        let expected = by_position[positions]
            .iter()
            .enumerate()
            .map(|(at, &index)| (at, other_classes[index], local(&other_classes, index)));
        assert_eq!(found, expected.collect::<Vec<_>>());
    }
}

#[test]
fn block_size_one_costs_one_period() {
    let (axis, other, mut spans) = (Axis::cyclic(1 << 40, 1, 1, 2), Axis::cyclic(1 << 40, 1, 1, 3), 0);
    Order::new(axis).intersect(&(0..1 << 40), &other, |_, _| spans += 1);
    assert!(spans <= 14, "{spans} spans");
}

#[test]
fn a_long_run_against_short_blocks_costs_one_period() {
    let (slabs, cyclic) = (Axis::cuts(vec![0, 1 << 30, 1 << 40]), Axis::cyclic(1 << 40, 1, 1, 3));
    for (axis, other) in [(&slabs, &cyclic), (&cyclic, &slabs)] {
        let (sizes, spans) = Order::new(axis.clone()).shares(&(0..1 << 40), other);
        assert!(spans <= 20 && sizes.iter().map(|size| size.1).sum::<usize>() == 1 << 40, "{spans} spans");
    }
}

#[test]
fn a_submatrix_keeps_its_owners() {
    let cyclic =
        Layout::cyclic(Cyclic::new(30, 4).first(7).source(1), Cyclic::new(20, 3).source(2), &Grid::column_major(2, 3));
    let custom = Layout::blocks(&[0, 9, 9, 30], &[0, 1, 12, 20], &[0, 1, 2, 9, 9, 9, 2, 0, 0]);
    for layout in [cyclic.unwrap(), custom.unwrap()] {
        for (top, left) in [(0, 0), (6, 2), (8, 13), (27, 19)] {
            let sub = layout.sub(top..29, left..20).unwrap();
            for (i, j) in (top..29).flat_map(|i| (left..20).map(move |j| (i, j))) {
                assert_eq!(sub.owner(i - top, j - left), layout.owner(i, j));
            }
        }
    }
}

#[test]
fn offsets_past_32_bits_are_exact() {
    let layout = Layout::block_cyclic((5 << 31, 3), (1 << 31, 1), &Grid::new(2, 1)).unwrap();
    let block = &layout.local_blocks(0)[0];
    assert_eq!(block.shape(), (3 << 31, 3));
    assert_eq!(layout.axes[0].global(0, (2 << 31) + 5).0, (4 << 31) + 5);
}
