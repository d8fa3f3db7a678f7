import pytest

from tensorcompat.core.patching import replaced


class Base:
    @staticmethod
    def answer():
        return 1


class Derived(Base):
    pass


class Slotted:
    __slots__ = ("answer",)


@pytest.mark.parametrize("owner", [Base, Derived, Derived()], ids=["own", "inherited", "instance"])
def test_an_attribute_is_left_as_it_was_after_an_error(owner):
    before = dict(vars(owner))
    with pytest.raises(ZeroDivisionError), replaced(owner, "answer", lambda: 0):
        1 / owner.answer()
    assert dict(vars(owner)) == before


def test_a_slot_gets_its_value_back():
    owner = Slotted()
    owner.answer = 1
    with replaced(owner, "answer", 2):
        assert owner.answer == 2
    assert owner.answer == 1
