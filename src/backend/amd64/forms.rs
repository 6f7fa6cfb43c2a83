//! The vector opcodes, each in its AVX2 and its AVX-512 encoding.
//!
//! AVX-512 code uses EVEX even for 128 bits, since only that reaches all 32 registers. `INVALID` stands where an
//! instruction set has no such instruction; encoding it is an error.

use iced_x86::Code::{self, *};

/// For AVX2 and for AVX-512.
pub type Form = [Code; 2];

/// For lanes of 16, 32 and 64 bits.
pub type Family = [Form; 3];

// Moves

pub const LOAD: Form = [VEX_Vmovups_ymm_ymmm256, EVEX_Vmovups_zmm_k1z_zmmm512];
pub const STORE: Form = [VEX_Vmovups_ymmm256_ymm, EVEX_Vmovups_zmmm512_k1z_zmm];
/// AVX2 takes the mask as its first source. AVX-512 also moves between registers with it.
pub const LOAD_MASKED: Family = [
    [INVALID, EVEX_Vmovdqu16_zmm_k1z_zmmm512],
    [VEX_Vmaskmovps_ymm_ymm_m256, EVEX_Vmovdqu32_zmm_k1z_zmmm512],
    [VEX_Vmaskmovpd_ymm_ymm_m256, EVEX_Vmovdqu64_zmm_k1z_zmmm512],
];
pub const STORE_MASKED: Family = [
    [INVALID, EVEX_Vmovdqu16_zmmm512_k1z_zmm],
    [INVALID, EVEX_Vmovdqu32_zmmm512_k1z_zmm],
    [INVALID, EVEX_Vmovdqu64_zmmm512_k1z_zmm],
];
pub const STORE_LOW_BYTES: Family = [
    [INVALID, EVEX_Vpmovwb_ymmm256_k1z_zmm],
    [INVALID, EVEX_Vpmovdb_xmmm128_k1z_zmm],
    [INVALID, EVEX_Vpmovqb_xmmm64_k1z_zmm],
];
pub const STORE_LOW_WORDS: Family =
    [[INVALID, INVALID], [INVALID, EVEX_Vpmovdw_ymmm256_k1z_zmm], [INVALID, EVEX_Vpmovqw_xmmm128_k1z_zmm]];
/// From memory, or from the low element of a vector.
pub const BROADCAST: Family = [
    [VEX_Vpbroadcastw_ymm_xmmm16, EVEX_Vpbroadcastw_zmm_k1z_xmmm16],
    [VEX_Vpbroadcastd_ymm_xmmm32, EVEX_Vpbroadcastd_zmm_k1z_xmmm32],
    [VEX_Vpbroadcastq_ymm_xmmm64, EVEX_Vpbroadcastq_zmm_k1z_xmmm64],
];
pub const FROM_GENERAL: Form = [VEX_Vmovq_xmm_rm64, EVEX_Vmovq_xmm_rm64];
pub const TO_GENERAL: Form = [VEX_Vmovq_rm64_xmm, EVEX_Vmovq_rm64_xmm];

// Blocks of 128 bits, and halves of a register

pub const LOAD_BLOCK: Form = [VEX_Vmovups_xmm_xmmm128, EVEX_Vmovups_xmm_k1z_xmmm128];
pub const STORE_BLOCK: Form = [VEX_Vmovups_xmmm128_xmm, EVEX_Vmovups_xmmm128_k1z_xmm];
pub const INSERT_BLOCK: Form = [VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, EVEX_Vinsertf32x4_zmm_k1z_zmm_xmmm128_imm8];
pub const EXTRACT_BLOCK: Form = [VEX_Vextractf128_xmmm128_ymm_imm8, EVEX_Vextractf32x4_xmmm128_k1z_zmm_imm8];
pub const INSERT_HALF: Form = [VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, EVEX_Vinsertf64x4_zmm_k1z_zmm_ymmm256_imm8];
pub const EXTRACT_HALF: Form = [VEX_Vextractf128_xmmm128_ymm_imm8, EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8];
/// Shifts a block down by whole bytes.
pub const DROP_BYTES: Form = [VEX_Vpsrldq_xmm_xmm_imm8, EVEX_Vpsrldq_xmm_xmmm128_imm8];
/// For elements of 1, 2, 4 and 8 bytes.
pub const INSERT_ELEMENT: [Form; 4] = [
    [VEX_Vpinsrb_xmm_xmm_r32m8_imm8, EVEX_Vpinsrb_xmm_xmm_r32m8_imm8],
    [VEX_Vpinsrw_xmm_xmm_r32m16_imm8, EVEX_Vpinsrw_xmm_xmm_r32m16_imm8],
    [VEX_Vpinsrd_xmm_xmm_rm32_imm8, EVEX_Vpinsrd_xmm_xmm_rm32_imm8],
    [VEX_Vpinsrq_xmm_xmm_rm64_imm8, EVEX_Vpinsrq_xmm_xmm_rm64_imm8],
];
/// For elements of 1, 2, 4 and 8 bytes.
pub const STORE_ELEMENT: [Form; 4] = [
    [VEX_Vpextrb_r32m8_xmm_imm8, EVEX_Vpextrb_r32m8_xmm_imm8],
    [VEX_Vpextrw_r32m16_xmm_imm8, EVEX_Vpextrw_r32m16_xmm_imm8],
    [VEX_Vpextrd_rm32_xmm_imm8, EVEX_Vpextrd_rm32_xmm_imm8],
    [VEX_Vpextrq_rm64_xmm_imm8, EVEX_Vpextrq_rm64_xmm_imm8],
];
pub const STORE_FIRST_DWORD: Form = [VEX_Vmovd_rm32_xmm, EVEX_Vmovd_rm32_xmm];
pub const STORE_FIRST_QWORD: Form = [VEX_Vmovq_xmmm64_xmm, EVEX_Vmovq_xmmm64_xmm];
pub const STORE_SECOND_QWORD: Form = [VEX_Vmovhpd_m64_xmm, EVEX_Vmovhpd_m64_xmm];

// Shuffles within each block

pub const UNPACK_LOW: Family = [
    [VEX_Vpunpcklwd_ymm_ymm_ymmm256, EVEX_Vpunpcklwd_zmm_k1z_zmm_zmmm512],
    [VEX_Vunpcklps_ymm_ymm_ymmm256, EVEX_Vunpcklps_zmm_k1z_zmm_zmmm512b32],
    [VEX_Vunpcklpd_ymm_ymm_ymmm256, EVEX_Vunpcklpd_zmm_k1z_zmm_zmmm512b64],
];
pub const UNPACK_HIGH: Family = [
    [VEX_Vpunpckhwd_ymm_ymm_ymmm256, EVEX_Vpunpckhwd_zmm_k1z_zmm_zmmm512],
    [VEX_Vunpckhps_ymm_ymm_ymmm256, EVEX_Vunpckhps_zmm_k1z_zmm_zmmm512b32],
    [VEX_Vunpckhpd_ymm_ymm_ymmm256, EVEX_Vunpckhpd_zmm_k1z_zmm_zmmm512b64],
];
pub const SHUFFLE_BYTES: Form = [VEX_Vpshufb_ymm_ymm_ymmm256, EVEX_Vpshufb_zmm_k1z_zmm_zmmm512];
pub const SHUFFLE_DWORDS: Form = [VEX_Vshufps_ymm_ymm_ymmm256_imm8, EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8];

// Changes of width. A family is indexed by the wider side

pub const ZERO_EXTEND: Family = [
    [VEX_Vpmovzxbw_ymm_xmmm128, EVEX_Vpmovzxbw_zmm_k1z_ymmm256],
    [VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256],
    [VEX_Vpmovzxdq_ymm_xmmm128, EVEX_Vpmovzxdq_zmm_k1z_ymmm256],
];
pub const ZERO_EXTEND_BYTES_TO_DWORDS: Form = [VEX_Vpmovzxbd_ymm_xmmm64, EVEX_Vpmovzxbd_zmm_k1z_xmmm128];
pub const SIGN_EXTEND: Family = [
    [VEX_Vpmovsxbw_ymm_xmmm128, EVEX_Vpmovsxbw_zmm_k1z_ymmm256],
    [VEX_Vpmovsxwd_ymm_xmmm128, EVEX_Vpmovsxwd_zmm_k1z_ymmm256],
    [VEX_Vpmovsxdq_ymm_xmmm128, EVEX_Vpmovsxdq_zmm_k1z_ymmm256],
];
pub const SIGN_EXTEND_BYTES_TO_DWORDS: Form = [VEX_Vpmovsxbd_ymm_xmmm64, EVEX_Vpmovsxbd_zmm_k1z_xmmm128];
pub const TRUNCATE: Family =
    [[INVALID, INVALID], [INVALID, EVEX_Vpmovdw_ymmm256_k1z_zmm], [INVALID, EVEX_Vpmovqd_ymmm256_k1z_zmm]];
pub const PACK_SIGNED: Form = [VEX_Vpackssdw_ymm_ymm_ymmm256, INVALID];
pub const PACK_UNSIGNED: Form = [VEX_Vpackusdw_ymm_ymm_ymmm256, INVALID];
pub const PERMUTE_QWORDS: Form = [VEX_Vpermq_ymm_ymmm256_imm8, INVALID];

// Integers

pub const ADD: Family = [
    [VEX_Vpaddw_ymm_ymm_ymmm256, EVEX_Vpaddw_zmm_k1z_zmm_zmmm512],
    [VEX_Vpaddd_ymm_ymm_ymmm256, EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32],
    [VEX_Vpaddq_ymm_ymm_ymmm256, EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64],
];
pub const SUBTRACT: Family = [
    [VEX_Vpsubw_ymm_ymm_ymmm256, EVEX_Vpsubw_zmm_k1z_zmm_zmmm512],
    [VEX_Vpsubd_ymm_ymm_ymmm256, EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32],
    [VEX_Vpsubq_ymm_ymm_ymmm256, EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64],
];
pub const MULTIPLY: Family = [
    [VEX_Vpmullw_ymm_ymm_ymmm256, EVEX_Vpmullw_zmm_k1z_zmm_zmmm512],
    [VEX_Vpmulld_ymm_ymm_ymmm256, EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32],
    [INVALID, EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64],
];
/// Each dword becomes the sum of the products of its two signed words.
pub const MULTIPLY_ADD_WORDS: Form = [VEX_Vpmaddwd_ymm_ymm_ymmm256, EVEX_Vpmaddwd_zmm_k1z_zmm_zmmm512];
/// Each qword becomes the product of its low dwords.
pub const MULTIPLY_SIGNED_DWORDS: Form = [VEX_Vpmuldq_ymm_ymm_ymmm256, EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64];
pub const MULTIPLY_UNSIGNED_DWORDS: Form = [VEX_Vpmuludq_ymm_ymm_ymmm256, EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64];
pub const MIN: Family = [
    [VEX_Vpminsw_ymm_ymm_ymmm256, EVEX_Vpminsw_zmm_k1z_zmm_zmmm512],
    [VEX_Vpminsd_ymm_ymm_ymmm256, EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32],
    [INVALID, EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64],
];
pub const MAX: Family = [
    [VEX_Vpmaxsw_ymm_ymm_ymmm256, EVEX_Vpmaxsw_zmm_k1z_zmm_zmmm512],
    [VEX_Vpmaxsd_ymm_ymm_ymmm256, EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32],
    [INVALID, EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64],
];
pub const MIN_UNSIGNED: Family = [
    [VEX_Vpminuw_ymm_ymm_ymmm256, EVEX_Vpminuw_zmm_k1z_zmm_zmmm512],
    [VEX_Vpminud_ymm_ymm_ymmm256, EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32],
    [INVALID, EVEX_Vpminuq_zmm_k1z_zmm_zmmm512b64],
];
pub const MAX_UNSIGNED: Family = [
    [VEX_Vpmaxuw_ymm_ymm_ymmm256, EVEX_Vpmaxuw_zmm_k1z_zmm_zmmm512],
    [VEX_Vpmaxud_ymm_ymm_ymmm256, EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32],
    [INVALID, EVEX_Vpmaxuq_zmm_k1z_zmm_zmmm512b64],
];
pub const ABS: Family = [
    [VEX_Vpabsw_ymm_ymmm256, EVEX_Vpabsw_zmm_k1z_zmmm512],
    [VEX_Vpabsd_ymm_ymmm256, EVEX_Vpabsd_zmm_k1z_zmmm512b32],
    [INVALID, EVEX_Vpabsq_zmm_k1z_zmmm512b64],
];
pub const AND: Form = [VEX_Vpand_ymm_ymm_ymmm256, EVEX_Vpandq_zmm_k1z_zmm_zmmm512b64];
/// Complements its first source.
pub const AND_NOT: Form = [VEX_Vpandn_ymm_ymm_ymmm256, EVEX_Vpandnq_zmm_k1z_zmm_zmmm512b64];
pub const OR: Form = [VEX_Vpor_ymm_ymm_ymmm256, EVEX_Vporq_zmm_k1z_zmm_zmmm512b64];
pub const XOR: Form = [VEX_Vpxor_ymm_ymm_ymmm256, EVEX_Vpxorq_zmm_k1z_zmm_zmmm512b64];
pub const SHIFT_LEFT: Family = [
    [VEX_Vpsllw_ymm_ymm_imm8, EVEX_Vpsllw_zmm_k1z_zmmm512_imm8],
    [VEX_Vpslld_ymm_ymm_imm8, EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8],
    [VEX_Vpsllq_ymm_ymm_imm8, EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8],
];
pub const SHIFT_RIGHT: Family = [
    [VEX_Vpsrlw_ymm_ymm_imm8, EVEX_Vpsrlw_zmm_k1z_zmmm512_imm8],
    [VEX_Vpsrld_ymm_ymm_imm8, EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8],
    [VEX_Vpsrlq_ymm_ymm_imm8, EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8],
];
pub const SHIFT_SIGNED: Family = [
    [VEX_Vpsraw_ymm_ymm_imm8, EVEX_Vpsraw_zmm_k1z_zmmm512_imm8],
    [VEX_Vpsrad_ymm_ymm_imm8, EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8],
    [INVALID, EVEX_Vpsraq_zmm_k1z_zmmm512b64_imm8],
];
pub const SHIFT_LEFT_BY_LANE: Family = [
    [INVALID, INVALID],
    [VEX_Vpsllvd_ymm_ymm_ymmm256, EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32],
    [VEX_Vpsllvq_ymm_ymm_ymmm256, EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64],
];
pub const SHIFT_RIGHT_BY_LANE: Family = [
    [INVALID, INVALID],
    [VEX_Vpsrlvd_ymm_ymm_ymmm256, EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32],
    [VEX_Vpsrlvq_ymm_ymm_ymmm256, EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64],
];
pub const SHIFT_SIGNED_BY_LANE: Family = [
    [INVALID, INVALID],
    [VEX_Vpsravd_ymm_ymm_ymmm256, EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32],
    [INVALID, EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64],
];

// Floats

pub const FLOAT_ADD: Form = [VEX_Vaddpd_ymm_ymm_ymmm256, EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er];
pub const FLOAT_SUBTRACT: Form = [VEX_Vsubpd_ymm_ymm_ymmm256, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er];
pub const FLOAT_MULTIPLY: Form = [VEX_Vmulpd_ymm_ymm_ymmm256, EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er];
pub const FLOAT_DIVIDE: Form = [VEX_Vdivpd_ymm_ymm_ymmm256, EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er];
pub const FLOAT_SQRT: Form = [VEX_Vsqrtpd_ymm_ymmm256, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er];
/// `a < b ? a : b`, NaNs and zeros included.
pub const FLOAT_MIN: Form = [VEX_Vminpd_ymm_ymm_ymmm256, EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae];
/// `a > b ? a : b`, NaNs and zeros included.
pub const FLOAT_MAX: Form = [VEX_Vmaxpd_ymm_ymm_ymmm256, EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae];
pub const FLOAT_AND: Form = [VEX_Vandpd_ymm_ymm_ymmm256, EVEX_Vandpd_zmm_k1z_zmm_zmmm512b64];
pub const FLOAT_XOR: Form = [VEX_Vxorpd_ymm_ymm_ymmm256, EVEX_Vxorpd_zmm_k1z_zmm_zmmm512b64];
pub const FLOAT_ROUND: Form = [VEX_Vroundpd_ymm_ymmm256_imm8, EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae];
pub const SINGLE_TO_DOUBLE: Form = [VEX_Vcvtps2pd_ymm_xmmm128, EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae];
pub const DOUBLE_TO_SINGLE: Form = [VEX_Vcvtpd2ps_xmm_ymmm256, EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er];
pub const DWORD_TO_DOUBLE: Form = [VEX_Vcvtdq2pd_ymm_xmmm128, EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er];
pub const QWORD_TO_DOUBLE: Form = [INVALID, EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er];
pub const DOUBLE_TO_QWORD: Form = [INVALID, EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae];

// Masks, which are vectors of all ones or all zeros in AVX2, and `k` registers in AVX-512

pub const EQUAL: Family = [
    [VEX_Vpcmpeqw_ymm_ymm_ymmm256, EVEX_Vpcmpeqw_kr_k1_zmm_zmmm512],
    [VEX_Vpcmpeqd_ymm_ymm_ymmm256, EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32],
    [VEX_Vpcmpeqq_ymm_ymm_ymmm256, EVEX_Vpcmpeqq_kr_k1_zmm_zmmm512b64],
];
pub const GREATER: Family = [
    [VEX_Vpcmpgtw_ymm_ymm_ymmm256, EVEX_Vpcmpgtw_kr_k1_zmm_zmmm512],
    [VEX_Vpcmpgtd_ymm_ymm_ymmm256, EVEX_Vpcmpgtd_kr_k1_zmm_zmmm512b32],
    [VEX_Vpcmpgtq_ymm_ymm_ymmm256, EVEX_Vpcmpgtq_kr_k1_zmm_zmmm512b64],
];
pub const COMPARE_UNSIGNED: Family = [
    [INVALID, EVEX_Vpcmpuw_kr_k1_zmm_zmmm512_imm8],
    [INVALID, EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8],
    [INVALID, EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8],
];
pub const FLOAT_COMPARE: Form = [VEX_Vcmppd_ymm_ymm_ymmm256_imm8, EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae];
/// Takes its second source where the mask is set.
pub const BLEND: Family = [
    [VEX_Vpblendvb_ymm_ymm_ymmm256_ymm, EVEX_Vpblendmw_zmm_k1z_zmm_zmmm512],
    [VEX_Vblendvps_ymm_ymm_ymmm256_ymm, EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32],
    [VEX_Vblendvpd_ymm_ymm_ymmm256_ymm, EVEX_Vpblendmq_zmm_k1z_zmm_zmmm512b64],
];
pub const MASK_AND: Family = [
    [VEX_Vpand_ymm_ymm_ymmm256, VEX_Kandd_kr_kr_kr],
    [VEX_Vpand_ymm_ymm_ymmm256, VEX_Kandw_kr_kr_kr],
    [VEX_Vandpd_ymm_ymm_ymmm256, VEX_Kandb_kr_kr_kr],
];
pub const MASK_AND_NOT: Family = [
    [VEX_Vpandn_ymm_ymm_ymmm256, VEX_Kandnd_kr_kr_kr],
    [VEX_Vpandn_ymm_ymm_ymmm256, VEX_Kandnw_kr_kr_kr],
    [VEX_Vandnpd_ymm_ymm_ymmm256, VEX_Kandnb_kr_kr_kr],
];
pub const MASK_OR: Family = [
    [VEX_Vpor_ymm_ymm_ymmm256, VEX_Kord_kr_kr_kr],
    [VEX_Vpor_ymm_ymm_ymmm256, VEX_Korw_kr_kr_kr],
    [VEX_Vorpd_ymm_ymm_ymmm256, VEX_Korb_kr_kr_kr],
];
pub const MASK_XOR: Family = [
    [VEX_Vpxor_ymm_ymm_ymmm256, VEX_Kxord_kr_kr_kr],
    [VEX_Vpxor_ymm_ymm_ymmm256, VEX_Kxorw_kr_kr_kr],
    [VEX_Vxorpd_ymm_ymm_ymmm256, VEX_Kxorb_kr_kr_kr],
];
pub const MASK_NOT: Family = [[INVALID, VEX_Knotd_kr_kr], [INVALID, VEX_Knotw_kr_kr], [INVALID, VEX_Knotb_kr_kr]];
pub const MASK_TEST: Family =
    [[INVALID, VEX_Kortestd_kr_kr], [INVALID, VEX_Kortestw_kr_kr], [INVALID, VEX_Kortestb_kr_kr]];
/// AVX2 gives two bits for each word.
pub const MASK_TO_BITS: Family = [
    [VEX_Vpmovmskb_r32_ymm, VEX_Kmovd_r32_kr],
    [VEX_Vmovmskps_r32_ymm, VEX_Kmovw_r32_kr],
    [VEX_Vmovmskpd_r32_ymm, VEX_Kmovb_r32_kr],
];
pub const MASK_FROM_BITS: Form = [INVALID, VEX_Kmovd_kr_r32];
pub const MASK_SHIFT_RIGHT: Form = [INVALID, VEX_Kshiftrd_kr_kr_imm8];
/// Indexed by the width of its sources, of which the first goes on top.
pub const MASK_JOIN: Family = [[INVALID, INVALID], [INVALID, VEX_Kunpckwd_kr_kr_kr], [INVALID, VEX_Kunpckbw_kr_kr_kr]];

/// The AVX2 shuffles that also run on a single block, with their encodings for that.
pub const ON_ONE_BLOCK: [(Code, Code); 6] = [
    (VEX_Vunpcklps_ymm_ymm_ymmm256, VEX_Vunpcklps_xmm_xmm_xmmm128),
    (VEX_Vunpckhps_ymm_ymm_ymmm256, VEX_Vunpckhps_xmm_xmm_xmmm128),
    (VEX_Vunpcklpd_ymm_ymm_ymmm256, VEX_Vunpcklpd_xmm_xmm_xmmm128),
    (VEX_Vunpckhpd_ymm_ymm_ymmm256, VEX_Vunpckhpd_xmm_xmm_xmmm128),
    (VEX_Vpshufb_ymm_ymm_ymmm256, VEX_Vpshufb_xmm_xmm_xmmm128),
    (VEX_Vshufps_ymm_ymm_ymmm256_imm8, VEX_Vshufps_xmm_xmm_xmmm128_imm8),
];
