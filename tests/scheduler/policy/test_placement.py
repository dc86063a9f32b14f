from scheduler.policy.placement import LIBRARIES_LABEL, NodeCapacity, choose_node, explain_wait
from scheduler.policy.states import WaitReason


def node(name, busy, slots, *labels, unavailable_reason=""):
    return NodeCapacity(name, name, frozenset(labels), slots, busy, unavailable_reason)


def test_load_is_the_share_of_slots_in_use():
    assert choose_node([node("small", 1, 2), node("large", 3, 16)], []).name == "large"


def test_a_node_must_be_available_and_have_every_label_and_a_free_slot():
    unfit = [
        node("half", 0, 4, "eu"),
        node("full", 4, 4, "eu", "browser"),
        node("draining", 0, 4, "eu", "browser", unavailable_reason="is draining"),
    ]

    assert choose_node(unfit, ["eu", "browser"]) is None
    assert (
        choose_node([*unfit, node("fit", 3, 4, "eu", "browser")], ["eu", "browser"]).name == "fit"
    )


def test_a_wait_names_what_is_missing():
    assert explain_wait([], [])[0] == WaitReason.NODE
    assert explain_wait([node("a", 0, 1)], ["eu"])[0] == WaitReason.LABELS
    assert explain_wait([node("a", 1, 1, "eu"), node("b", 0, 1)], ["eu"])[0] == WaitReason.SLOT
    assert (
        "a is draining" in explain_wait([node("a", 0, 1, unavailable_reason="is draining")], [])[1]
    )


def test_a_job_avoids_a_node_that_lacks_its_libraries_and_says_so_if_all_do():
    need = f"{LIBRARIES_LABEL}abc"
    broken = NodeCapacity(
        "1", "broken", frozenset(), 8, 0, missing_libraries={need: "is installing them"}
    )
    busier = NodeCapacity("2", "busier", frozenset(), 8, 7)

    assert choose_node([broken, busier], [need]) is busier
    assert choose_node([broken, busier], [f"{LIBRARIES_LABEL}other"]) is broken
    assert explain_wait([broken], [need])[1].endswith("libraries: broken is installing them.")
