#include "problems/properties.h"
#include "suite.h"

static void check_drawn_cases(const char *family, size_t count) {
    for (size_t seed = 0; seed < full_or_light(count, count / 16); seed++) {
        struct source source = seeded(seed << 16);
        check_drawn_case(family, &source);
    }
}

TEST(drawn_products) { check_drawn_cases("gemm", 600); }
TEST(drawn_mlas_calls) { check_drawn_cases("mlas", 400); }
TEST(drawn_depthwise_convolutions) { check_drawn_cases("depthwise", 400); }
TEST(drawn_poolings) { check_drawn_cases("pooling", 400); }
TEST(drawn_sparse_matvecs) { check_drawn_cases("sparse", 600); }
TEST(drawn_lyra_matvecs) { check_drawn_cases("lyra", 400); }
TEST(drawn_vector_calls) { check_drawn_cases("vectors", 300); }
TEST(drawn_sizes) { check_drawn_cases("sizes", 20000); }
