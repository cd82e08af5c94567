/* The choice of features and tunings from what a CPU reports, for CPUs and systems that are not at hand. */
#include "platform/cpu.h"
#include "suite.h"

#include <string.h>

static const struct x86_report sapphire_rapids = {.vendor = "GenuineIntel",
                                                  .leaf1_eax = 0x806F8,
                                                  .leaf1_ecx = 0x7FFEFBFF,
                                                  .leaf7_ebx = 0xF3BFBFFB,
                                                  .leaf7_ecx = 0xBB417FEE,
                                                  .leaf7_edx = 0xFFDD4430,
                                                  .leaf7_1_eax = 0x1C30,
                                                  .l2_kilobytes = 2048,
                                                  .xcr0 = 0x602E7};

enum level { LEVEL_SCALAR, LEVEL_AVX2, LEVEL_AVX512, LEVEL_AVX512FP16, LEVEL_AMX };

static void expect_level(struct x86_report report, enum level expected) {
    static const feature_set needs[] = {NEEDS_scalar, NEEDS_avx2, NEEDS_avx512, NEEDS_avx512fp16, NEEDS_amx};
    enum level level = LEVEL_AMX;
    while (!has_features(halfk_decode_x86(report).features, needs[level])) level--;
    expect(level == expected, "the level is %d, not %d", (int)level, (int)expected);
}

TEST(a_cpu_with_everything_gets_amx_and_vnni) {
    struct cpu cpu = halfk_decode_x86(sapphire_rapids);
    expect_level(sapphire_rapids, LEVEL_AMX);
    expect(has_features(cpu.features, NEEDS_avx_vnni | NEEDS_avx512_vnni), "VNNI was missed");
    expect(cpu.l2_bytes == 2 << 20, "L2 has %zu bytes", cpu.l2_bytes);
}

TEST(amx_fp16_is_a_feature_of_its_own) {
    struct x86_report granite_rapids = sapphire_rapids;
    granite_rapids.leaf7_1_eax |= 1 << 21;
    expect(has_features(halfk_decode_x86(granite_rapids).features, NEEDS_amx_fp16), "it was missed");
    expect(!has_features(halfk_decode_x86(sapphire_rapids).features, FEATURE_AMX_FP16), "it was made up");
}

TEST(amx_int8_is_found_whatever_the_vendor) {
    struct x86_report other = sapphire_rapids;
    strcpy(other.vendor, "AuthenticAMD");
    other.leaf7_1_eax = 0;
    expect(has_features(halfk_decode_x86(other).features, NEEDS_amx_int8), "it was missed");
}

TEST(a_thread_counts_only_its_share_of_l2) {
    struct x86_report hyperthreaded = {.l2_kilobytes = 2048, .threads_per_core = 2};
    struct x86_report efficiency_core = {
        .l2_kilobytes = 2048, .threads_per_core = 1, .leaf1a_eax = 0x20000001};
    expect(halfk_decode_x86(hyperthreaded).l2_bytes == 1 << 20, "two threads do not get half each");
    expect(halfk_decode_x86(efficiency_core).l2_bytes == 512 << 10,
           "a cluster's cores do not get a quarter each");
}

TEST(each_design_gets_its_own_tuning) {
    static const struct {
        const char *name;
        struct x86_report report;
        enum core core;
    } cpus[] = {
        {"Excavator", {"AuthenticAMD", .leaf1_eax = 0x660F01}, CORE_UNKNOWN},
        {"Naples", {"AuthenticAMD", .leaf1_eax = 0x800F12}, CORE_ZEN2},
        {"Dhyana", {"HygonGenuine", .leaf1_eax = 0x900F01}, CORE_ZEN2},
        {"Rome", {"AuthenticAMD", .leaf1_eax = 0x830F10}, CORE_ZEN2},
        {"Milan", {"AuthenticAMD", .leaf1_eax = 0xA00F11}, CORE_ZEN3},
        {"Cezanne", {"AuthenticAMD", .leaf1_eax = 0xA50F00}, CORE_ZEN3},
        {"Genoa", {"AuthenticAMD", .leaf1_eax = 0xA10F11}, CORE_ZEN4},
        {"Raphael", {"AuthenticAMD", .leaf1_eax = 0xA60F12}, CORE_ZEN4},
        {"Turin", {"AuthenticAMD", .leaf1_eax = 0xB00F21}, CORE_ZEN5},
        {"Skylake", {"GenuineIntel", .leaf1_eax = 0x50654}, CORE_SKYLAKE},
        {"Ice Lake", {"GenuineIntel", .leaf1_eax = 0x606A6, .leaf7_ecx = 1 << 11}, CORE_SKYLAKE},
        {"Sapphire Rapids", {"GenuineIntel", .leaf1_eax = 0x806F8, .leaf7_1_eax = 1 << 4}, CORE_GOLDEN_COVE},
        {"another maker's", {"CentaurHauls", .leaf1_eax = 0xA10F11}, CORE_UNKNOWN},
    };
    for (size_t i = 0; i < COUNT_OF(cpus); i++) {
        enum core core = halfk_decode_x86(cpus[i].report).core;
        expect(core == cpus[i].core, "%s is taken for core %d", cpus[i].name, (int)core);
    }
}

TEST(a_cpu_with_nothing_gets_scalar_and_a_usable_cache_size) {
    struct cpu cpu = halfk_decode_x86((struct x86_report){0});
    expect_level((struct x86_report){0}, LEVEL_SCALAR);
    expect(cpu.features == 0, "VNNI was made up");
    expect(halfk_tuning_for(cpu).l2_bytes > 0, "L2 has no size");
}

TEST(registers_that_the_system_does_not_save_are_not_used) {
    static const struct {
        unsigned bit;
        enum level without;
    } states[] = {{1, LEVEL_SCALAR}, {2, LEVEL_SCALAR},      {5, LEVEL_AVX2},       {6, LEVEL_AVX2},
                  {7, LEVEL_AVX2},   {17, LEVEL_AVX512FP16}, {18, LEVEL_AVX512FP16}};
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        struct x86_report report = sapphire_rapids;
        report.xcr0 &= ~((uint64_t)1 << states[i].bit);
        describe_case("without XCR0 bit %u", states[i].bit);
        expect_level(report, states[i].without);
    }
}

/* Hypervisors hide single features. */
TEST(each_missing_feature_rules_out_its_level_and_those_above) {
    struct x86_report report;
    const struct {
        const char *name;
        uint32_t *word;
        unsigned bit;
        enum level without;
    } features[] = {
        {"FMA", &report.leaf1_ecx, 12, LEVEL_SCALAR},
        {"AVX", &report.leaf1_ecx, 28, LEVEL_SCALAR},
        {"F16C", &report.leaf1_ecx, 29, LEVEL_SCALAR},
        {"AVX2", &report.leaf7_ebx, 5, LEVEL_SCALAR},
        {"AVX512F", &report.leaf7_ebx, 16, LEVEL_AVX2},
        {"AVX512DQ", &report.leaf7_ebx, 17, LEVEL_AVX2},
        {"AVX512BW", &report.leaf7_ebx, 30, LEVEL_AVX2},
        {"AVX512VL", &report.leaf7_ebx, 31, LEVEL_AVX2},
        {"AVX512-FP16", &report.leaf7_edx, 23, LEVEL_AVX512},
        {"AMX-BF16", &report.leaf7_edx, 22, LEVEL_AVX512FP16},
        {"AMX-TILE", &report.leaf7_edx, 24, LEVEL_AVX512FP16},
    };
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        report = sapphire_rapids;
        *features[i].word &= ~((uint32_t)1 << features[i].bit);
        describe_case("without %s", features[i].name);
        expect_level(report, features[i].without);
    }
}

/* ---- Arm ---- */

TEST(each_arm_feature_has_its_own_bits) {
    static const struct {
        struct arm_report report;
        feature_set beside_neon;
    } cpus[] = {{{.hwcap = 1 << 9}, 0},
                {{.hwcap = 3 << 9}, FEATURE_NEON_FP16},
                {{.hwcap = 1 << 23}, FEATURE_FMLAL},
                {{.hwcap2 = 1 << 9}, 0}, /* SVE's I8MM */
                {{.hwcap2 = 1 << 13}, FEATURE_I8MM},
                {{.hwcap2 = 1 << 23}, FEATURE_SME}};
    for (size_t i = 0; i < COUNT_OF(cpus); i++) {
        feature_set features = halfk_decode_arm(cpus[i].report).features;
        expect(features == (FEATURE_NEON | cpus[i].beside_neon), "report %zu gives %#x", i,
               (unsigned)features);
    }
}

TEST(each_arm_design_gets_its_own_tuning) {
    static const struct {
        const char *name;
        uint64_t midr;
        size_t l2_kilobytes;
        bool half_rate_i8mm;
    } cpus[] = {{"Graviton 3", 0x411FD401, 1024, false},   {"Graviton 4", 0x410FD4F1, 1024, false},
                {"Cobalt 100", 0x6D0FD490, 1024, false},   {"Cortex-A720", 0x410FD811, 512, false},
                {"Apple M2", 0x611F0330, 3072, true},      {"Snapdragon X Elite", 0x511F0011, 2048, true},
                {"a CPU that does not say", 0, 512, false}};
    for (size_t i = 0; i < COUNT_OF(cpus); i++) {
        struct tuning tuning = halfk_tuning_for(halfk_decode_arm((struct arm_report){.midr = cpus[i].midr}));
        expect(tuning.l2_bytes == cpus[i].l2_kilobytes << 10 &&
                   tuning.half_rate_i8mm == cpus[i].half_rate_i8mm,
               "%s has another's tuning", cpus[i].name);
    }
}
