//! Control flow within a frame: paths, joins, branches, and the speculative checks that choose among a node's cases.

mod branch;
mod checks;
mod merge;
mod paths;
mod results;

pub use branch::{emit_branch, get_integer_comparison, has_run, jump_if, jump_on_type, lower_test};
pub use checks::{
    check, check_identity, check_nonzero, expect_integral, expect_not_nil, expect_number, expect_type,
    expect_type_or_virtual, try_alternatives,
};
pub use merge::{Phi, add_phi, append_phi_arguments, merge_paths};
pub use paths::{
    continue_after_call, continue_at, continue_at_next, emit_cold_path, finish_with, fork, get_jump_target,
    link_blocks, resume, suspend, take_back_edge,
};
pub use results::{assign_results, finish_with_results, get_result_target};
