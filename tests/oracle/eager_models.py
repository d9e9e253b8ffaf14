"""Models as people write them, for `paddle.jit.to_static`. Only the child process imports this."""

import paddle
from paddle import nn


def if_else(x):
    return nn.functional.relu(x) * 2 if x.sum() > 0 else x - 1


def branches_of_two_shapes(x):
    if x.sum() > 0:
        x = x[:1]
    elif x.max() > 1:
        x = paddle.concat([x, x], 1)
    return x


def defined_in_one_branch(x):
    if x.sum() > 0:
        y = x * 2
        x = y + y
    return x


def early_return(x):
    if x.sum() > 0:
        return x.sum(0)
    return x.max(0) * 3


def doubling(x):
    steps = paddle.zeros([], "int64")
    while x.abs().sum() < 500:
        x, steps = x * 1.7, steps + 1
    return x, steps


def never_entered(x):
    while x.sum() > 1e9:
        x = x * 2
    return x


def growing(x):
    while paddle.shape(x)[0] < 20:
        x = paddle.concat([x, x + 1])
    return x


def shrinking_by_data(x):
    values = x.flatten()
    while paddle.numel(values) > 2:
        values = values[values > values.mean()]
    return values


def sum_from_a_number(x):
    total = 0.0
    for i in range(paddle.shape(x)[0]):
        total = total + x[i]
    return total


def last_of_a_loop(x):
    for i in range(paddle.shape(x)[0]):
        row = x[i] * 2
    return row


def break_and_continue(x):
    total = paddle.zeros([4])
    for i in range(paddle.shape(x)[0]):
        if x[i, 0] < 0:
            continue
        total += x[i]
        if total.sum() > 2:
            break
    return total


def nested_loops(x):
    total = paddle.zeros([])
    for i in range(paddle.shape(x)[0]):
        for j in range(i + 1):
            total += x[i, j % 4]
    return total


def stacked_list(x):
    rows = []
    for i in range(paddle.shape(x)[0]):
        rows.append(x[i] * 2)
    return paddle.stack(rows), paddle.concat(rows)


def list_as_a_stack(x):
    rows = [x[0]]
    for i in range(paddle.shape(x)[0]):
        rows.append(rows[-1] + x[i])
        if x[i, 1] > 0:
            rows.append(rows[0])
    last = rows.pop()
    return paddle.stack(rows, 1), last, rows[1]


def writes_in_a_loop(x):
    table = paddle.zeros([8, 4])
    for i in range(paddle.shape(x)[0]):
        table[i] = x[i]
        table[i, 0] = 7
    return table


def writes_in_a_branch(x):
    y = x + 1
    before = y * 2
    if x.sum() > 0:
        y[0] = 5
    return before, y


def in_place_chain(x):
    y = x + 1
    before = y * 1
    y[0] = 2
    z = paddle.increment(y[1:].sum())
    y[:, 1] = z
    return before, z, y


class Counter(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", paddle.ones([4]))

    def forward(self, x):
        self.seen[:2] = self.seen[:2] + x[0, :2]
        return x * self.seen


class Decoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.GRUCell(4, 6), nn.Linear(6, 4)

    def forward(self, x):
        state, outputs = paddle.zeros([paddle.shape(x)[0], 6]), []
        for _ in range(paddle.shape(x)[0] + 2):
            _, state = self.cell(x, state)
            x = nn.functional.softmax(self.head(state))
            outputs.append(x)
        return paddle.stack(outputs, 1)


class Encoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu")

    def forward(self, x):
        return self.layer(x[None])


def number_in_one_branch(x):
    y = 0.0
    if x.sum() > 0:
        y = x.mean()
    return x + y


def rank_that_settles(x):
    best, total = paddle.to_tensor([0.0]), paddle.zeros([4])
    for i in range(paddle.shape(x)[0]):
        best, total = x[i].max() + best.sum(), total + x[i : i + 1]
    return best, total


def filtered_list(x):
    rows = [x[0]]
    for i in range(paddle.shape(x)[0]):
        if x[i, 0] > 0:
            rows.append(x[i])
    return paddle.concat(rows)


class BatchStatistics(nn.Layer):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1D(2, use_global_stats=False)

    def forward(self, x):
        return self.norm(x.reshape([-1, 2, 2]))
