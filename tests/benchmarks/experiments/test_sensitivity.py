import json


def test_each_variant_has_distinct_transfer_costs(run_quick_experiments):
    variants = run_quick_experiments("sensitivity").results["sensitivity"]
    assert len({json.dumps(variant["d_T"]) for variant in variants.values()}) == len(variants) == 14
