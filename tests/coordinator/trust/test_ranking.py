from seedswarm_coordinator.trust.members import Member, Standing
from seedswarm_coordinator.trust.ranking import ranks


def test_only_trusted_volunteers_are_ranked_and_equal_amounts_share_a_rank():
    rows = [
        ("third", "trusted", 5), ("anchor", "anchor", 99), ("tied", "trusted", 8), ("liar", "banned", 50),
        ("also tied", "trusted", 8), ("doubted", "probation", 40), ("new", "trusted", 0),
    ]  # fmt: skip
    members = [Member(name, name, "public", Standing(state), checked=count) for name, state, count in rows]
    found = [(member.name, rank) for member, rank in ranks(members).items()]
    assert found == [("tied", 1), ("also tied", 1), ("third", 3)]
