/* The choice of an x86 level from CPUID and XCR0, for CPUs and systems that are not at hand. */
#include "platform/cpu.h"
#include "suite.h"

static const struct x86_report sapphire_rapids = {.leaf1_ecx = 0x7FFEFBFF,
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
