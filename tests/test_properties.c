#include "problems/family.h"
#include "suite.h"

TEST(drawn_calls_match_the_reference_and_flawed_ones_are_refused) {
    const struct family *family;
    for (size_t i = 0; (family = family_at(i)); i++)
        check_drawn_cases(family, full_or_light(family->drawn_cases, family->drawn_cases / 16));
}
