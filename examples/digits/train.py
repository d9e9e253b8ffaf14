"""Train the digit classifier with Paddle, and save it beside this file.

    pip install paddlepaddle==3.3.1 scikit-learn
    python examples/digits/train.py

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine
Learning Repository, CC BY 4.0), in the copy that scikit-learn ships.
"""

from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from sklearn.datasets import load_digits

HERE = Path(__file__).parent
HELD_OUT = 200


def unit(inputs, outputs, size, **options):
    convolution = nn.Conv2D(inputs, outputs, size, padding=size // 2, bias_attr=False, **options)
    return nn.Sequential(convolution, nn.BatchNorm2D(outputs), nn.Hardswish())


def main():
    paddle.seed(0)
    random = np.random.default_rng(0)
    digits = load_digits()
    images, labels = (digits.images[:, None] / 16).astype("float32"), digits.target

    network = nn.Sequential(
        unit(1, 16, 3),
        unit(16, 16, 3, groups=16),
        unit(16, 32, 1),
        nn.MaxPool2D(2),
        unit(32, 32, 3),
        nn.AdaptiveAvgPool2D(1),
        nn.Flatten(),
        nn.Linear(32, 10),
    )
    epochs = 30
    rate = paddle.optimizer.lr.CosineAnnealingDecay(0.01, epochs)
    optimizer = paddle.optimizer.Adam(rate, parameters=network.parameters())
    for _ in range(epochs):
        for batch in np.array_split(random.permutation(len(images) - HELD_OUT), 50):
            logits = network(paddle.to_tensor(images[batch]))
            nn.functional.cross_entropy(logits, paddle.to_tensor(labels[batch])).backward()
            optimizer.step()
            optimizer.clear_grad()
        rate.step()

    classifier = nn.Sequential(network, nn.Softmax())
    classifier.eval()
    image = paddle.static.InputSpec([None, 1, 8, 8], "float32", "image")
    paddle.jit.save(classifier, str(HERE / "inference"), input_spec=[image])

    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    scores = paddle.jit.load(str(HERE / "inference"))(paddle.to_tensor(images)).numpy()
    np.savez_compressed(HERE / "held_out.npz", image=images, label=labels, paddle_scores=scores)
    print(f"{(scores.argmax(1) == labels).sum()} of {HELD_OUT} held-out digits are right")


if __name__ == "__main__":
    main()
