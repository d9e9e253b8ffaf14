import pirlite as pl


def test_look_ups_go_up_and_never_down():
    root = pl.Scope()
    child = root.new_scope()
    grandchild = child.new_scope()
    root.set_var("a", [1])
    child.set_var("b", [2])
    assert (grandchild.find_var("a"), grandchild.find_var("b")) == ([1], [2])
    assert root.find_var("b") is None
    assert grandchild.find_local_var("a") is None


def test_a_child_hides_a_name_until_it_erases_it():
    root = pl.Scope()
    child = root.new_scope()
    root.set_var("a", [1])
    child.set_var("a", [2])
    assert (root.find_var("a"), child.find_var("a")) == ([1], [2])
    child.erase("a")
    assert (child.find_var("a"), child.local_var_names()) == ([1], [])


def test_kids():
    root = pl.Scope()
    child = root.new_scope()
    assert (root.kids, child.parent) == ([child], root)
    root.drop_kids()
    assert root.kids == []
