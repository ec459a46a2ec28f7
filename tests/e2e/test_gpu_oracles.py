"""Each family's reference on emulated cards, of which those with odd numbers run backwards."""

import pytest
from e2e.oracle_models import GPU_CASES, check_oracle

pytestmark = pytest.mark.usefixtures("emulated_cards")


@pytest.mark.parametrize("case", GPU_CASES)
def test_matches_the_reference_on_one_card(lathe, case):
    card = list(GPU_CASES).index(case) % 2
    check_oracle(lathe, *GPU_CASES[case], "--device", f"CUDA{card}")


@pytest.mark.parametrize("flags", ["", "--cpu-moe --stream-experts 20", "-ngl 3 -ncmoe 2 -sm none"])
def test_glm_sees_in_nine_parts_on_several_devices(lathe, flags):
    check_oracle(
        lathe, *GPU_CASES["glm5v in nine parts"], "-dev", "CUDA0,CUDA1,CUDA2", *flags.split()
    )
