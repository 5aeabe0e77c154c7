import pytest

import mgsim


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("gpu.occupancy_sm_number=null", "gpu.occupancy_sm_number is required"),
        ("~gpu.occupancy_sm_number", "gpu.occupancy_sm_number is required"),
        ("gpu.occupancy_sm_number=0", "gpu.occupancy_sm_number must be more than 0"),
        ("gpu.num_sms=0", "gpu.num_sms must be from 1"),
        ("gpu.limits.block_shape=[1024,1024]", "gpu.limits.block_shape must be a list of 3 sizes"),
    ],
)
def test_a_wrong_key_is_refused_by_name(override, message):
    with pytest.raises(mgsim.ConfigError, match=message):
        mgsim.Simulator(overrides=[override])
