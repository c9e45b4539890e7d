"""What differs from one version of Mesa, or one driver, to another."""

from lanefold.proof import prove
from tests.nir.mesa_files import load


def test_a_bit_field_has_32_bits_unless_its_rule_names_a_size(tmp_path):
    rule = "(('ubitfield_extract{}', a, 0, 8), ('iand', a, 255))"
    rules = load(tmp_path, rule.format(""), rule.format("@16"))
    assert [[str(each) for each in rule.instances()] for rule in rules] == [
        ["32 bits"],
        ["16 bits"],
    ]


def test_a_user_that_is_no_opcode_may_demand_less(tmp_path):
    rule = "(('ffloor(is_only_used_by_{})', a), a)"
    results = prove(load(tmp_path, rule.format("load_ubo_vec4"), rule.format("fadd")))
    assert [each.verdict for each in results] == ["unsupported", "refuted"]


def test_zip_gives_a_list_in_python_2(tmp_path):
    path = tmp_path / "old.py"
    path.write_text("rules = [] + zip([('iadd', 'a', 0)], 'a')\nprint rules\n")
    assert [each.verdict for each in prove(path)] == ["proved"]
