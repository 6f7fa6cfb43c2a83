#![expect(unsafe_code)]

use std::sync::Arc;

use super::*;

fn whole(regions: &Regions, region: RegionId) -> Span {
    Span { region, address: regions[region].start, size: regions[region].len }
}

fn extent_of(memory: &mut [u64]) -> Extent {
    let start = memory.as_mut_ptr().expose_provenance() as u64;
    Extent { start, len: size_of_val(memory) as u64, count: memory.len() as u64, is_writable: true, is_plain: false }
}

#[test]
fn pointer_packs_into_two_words() {
    // SAFETY: the pointer is never dereferenced.
    let pointer = unsafe { Pointer::new(TypeId(0xab_cdef), RegionId(u32::MAX), 77) };
    assert_eq!(pointer.meta(), 0xffff_ffff_abcd_ef00);
    // SAFETY: the words are those of `pointer`.
    assert_eq!(unsafe { Pointer::from_parts(pointer.meta() | 9, 77) }, pointer);
    assert_eq!((pointer.ty(), pointer.region()), (TypeId(0xab_cdef), RegionId(u32::MAX)));
}

#[test]
fn blocks_are_aligned_and_zeroed_when_reused() {
    let mut regions = Regions::default();
    for _ in 0..2 {
        for (size, align) in [(0, 1), (1, 1), (24, 8), (100, 4), (256, 16), (257, 1), (8, 32), (5000, 4096)] {
            let id = regions.allocate(size, align, 1, true).unwrap();
            assert_eq!(regions[id].start % align, 0);
            let bytes = regions.slice_mut(whole(&regions, id)).unwrap();
            assert!(bytes.iter().all(|&byte| byte == 0));
            bytes.fill(0xff);
        }
        regions.sweep_young();
        assert_eq!(regions.bytes(), 0);
    }
    assert_eq!(regions.allocate(1 << 60, 8, 1, true), Err(OutOfMemory));
}

#[test]
fn marks_are_sticky_and_reach_parents() {
    let mut regions = Regions::default();
    let witness = Arc::new(());
    let parent = regions.own(Box::new(witness.clone()), 8, 0).unwrap();
    let extent = Extent { start: regions[parent].start, len: 4, count: 1, is_writable: false, is_plain: false };
    let child = regions.create_window(parent, extent).unwrap();
    regions.mark(child);
    regions.sweep_young();
    regions.sweep_all();
    assert_eq!(Arc::strong_count(&witness), 2);
    regions.clear_marks();
    regions.sweep_all();
    assert_eq!((Arc::strong_count(&witness), regions.bytes()), (1, 0));
}

/// The projection through a `Box<u64>`.
fn create_box_projection() -> Projection {
    Projection {
        container: TypeId(1),
        container_size: 8,
        container_align: 8,
        steps: [Step::Pointer].into(),
        step_types: [TypeId(1)].into(),
        target: TypeId(2),
        stride: 8,
        is_plain: true,
        is_writable: true,
        key_kind: None,
        field_name: "",
        last_region: RegionId::RAW.into(),
    }
}

/// Lends `memory`, whose first word is the address of a `u64`. Returns the span of that word and a view of the `u64`.
///
/// # Safety
/// `memory`, the `u64` and `projection` outlive the table's use of them.
unsafe fn lend_box(regions: &mut Regions, memory: &mut [u64], projection: &Projection) -> (Span, Pointer) {
    let located = Located { address: memory[0], count: 1 };
    // SAFETY: the caller guarantees the lifetimes, and `located` is what the projection loads.
    unsafe {
        let loan = regions.lend(extent_of(memory)).unwrap();
        regions.set_origin(loan, Origin::Loan(TypeId(3)));
        let container = Pointer::new(projection.container, loan, regions[loan].start);
        let child = regions.create_projected(container, projection, Some(located), Key::default(), None).unwrap();
        (container.span(8), Pointer::new(projection.target, child, located.address))
    }
}

fn load_refreshed(regions: &mut Regions, view: Pointer) -> Result<u64, Fault> {
    regions.refresh(view, Some(8), None).and_then(|view| regions.load(view.span(8), false))
}

#[test]
fn a_loan_is_a_root_until_it_ends_with_its_children() {
    let (projection, mut regions, mut target) = (create_box_projection(), Regions::default(), [3]);
    let mut memory = [extent_of(&mut target).start, 2];
    // SAFETY: both arrays and the projection outlive the table's use of them.
    let (first, view) = unsafe { lend_box(&mut regions, &mut memory, &projection) };
    regions.mark(view.region());
    regions.sweep_young();
    assert_eq!(regions.load(view.span(8), false), Ok(3));
    assert_eq!(regions.load(Span { address: first.address + 9, ..first }, false), Err(Fault::OutOfBounds));
    regions.end_newest_loan();
    assert_eq!(regions.load(first, false), Err(Fault::Expired));
    assert_eq!(load_refreshed(&mut regions, view), Err(Fault::Expired));

    // SAFETY: as above.
    _ = unsafe { lend_box(&mut regions, &mut memory, &projection) };
    assert_eq!(load_refreshed(&mut regions, view), Ok(3));
}

#[test]
fn a_stale_region_resolves_to_the_new_address() {
    let (projection, mut regions, mut targets) = (create_box_projection(), Regions::default(), [3, 4]);
    let mut memory = [extent_of(&mut targets).start];
    // SAFETY: both arrays and the projection outlive the table's use of them.
    let (first, view) = unsafe { lend_box(&mut regions, &mut memory, &projection) };
    regions.record_change(first.region);
    assert_eq!(regions.load(view.span(8), false), Err(Fault::Expired));
    assert_eq!(regions.refresh(view, Some(8), None), Ok(view));

    regions.record_change(first.region);
    regions.store(first, false, view.address() + 8).unwrap();
    assert_eq!(regions.resolve(view, Some(8), Region::READ), Ok(Located { address: view.address() + 8, count: 1 }));
    assert_eq!(load_refreshed(&mut regions, view), Ok(4));
    assert!(regions[view.region()].is_stale());
}

#[test]
fn locks_conflict_by_bytes_and_through_ownership() {
    let (projection, mut regions, mut target) = (create_box_projection(), Regions::default(), [3]);
    let mut memory = [extent_of(&mut target).start, 2];
    // SAFETY: both arrays and the projection outlive the table's use of them.
    let (first, view) = unsafe { lend_box(&mut regions, &mut memory, &projection) };
    let (second, inner) = (Span { address: first.address + 8, ..first }, view.span(8));

    let shared = regions.lock(first, false);
    assert_eq!(load_refreshed(&mut regions, view), Ok(3));
    assert_eq!(regions.store(inner, false, 0), Err(Fault::Borrowed));
    assert_eq!(regions.store(second, false, 0), Ok(()));
    regions.unlock(shared);

    assert_eq!(regions.refresh(view, Some(8), None), Ok(view));
    let element = regions.lock(inner, true);
    assert_eq!(regions.check(first, Region::READ), Err(Fault::Borrowed));
    assert_eq!(regions.load(second, false), Ok(0));
    regions.unlock(element);
    assert_eq!(regions[first.region].access, Region::READ | Region::WRITE);

    let exclusive = regions.lock(first, true);
    assert_eq!(load_refreshed(&mut regions, view), Err(Fault::Borrowed));
    regions.unlock(exclusive);
    assert_eq!(load_refreshed(&mut regions, view), Ok(3));
}
