"""trainctl's models in PyTorch, with Composer's parameter names."""

from collections import OrderedDict

from torch import nn


def named(**layers):
    return nn.Sequential(OrderedDict(layers))


def conv(inputs, outputs, kernel=3, stride=1):
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1, self.bn1 = conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = conv(outputs, outputs), nn.BatchNorm2d(outputs)
        self.shortcut = nn.Sequential(*([conv(inputs, outputs, 1, 2), nn.BatchNorm2d(outputs)] if stride == 2 else []))

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.shortcut(x)).relu()


def head(width):
    return {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "fc": nn.Linear(width, 10)}


def mlp():
    hidden = {"fc1": nn.Linear(3072, 256), "a": nn.ReLU(), "fc2": nn.Linear(256, 128), "b": nn.ReLU()}
    return named(flatten=nn.Flatten(), **hidden, fc3=nn.Linear(128, 10))


def mnist_classifier():
    features = {"conv1": nn.Conv2d(3, 16, 3), "a": nn.ReLU(), "conv2": nn.Conv2d(16, 32, 3), "bn": nn.BatchNorm2d(32)}
    pool = {"b": nn.ReLU(), "pool": nn.AdaptiveAvgPool2d(4), "flatten": nn.Flatten()}
    return named(**features, **pool, fc1=nn.Linear(512, 32), c=nn.ReLU(), fc2=nn.Linear(32, 10))


def resnet(blocks_per_stage):
    widths = [16] + [width for width in (16, 32, 64) for _ in range(blocks_per_stage)]
    blocks = nn.Sequential(*map(Block, widths, widths[1:]))
    return named(conv=conv(3, 16), bn=nn.BatchNorm2d(16), relu=nn.ReLU(), blocks=blocks, **head(64))


def resnet_9():
    def widen(inputs, outputs):
        return [conv(inputs, outputs), nn.BatchNorm2d(outputs, momentum=0.9), nn.ReLU()]

    first = [*widen(3, 64), *widen(64, 128), nn.MaxPool2d(2), Block(128, 128)]
    second = [*widen(128, 256), nn.MaxPool2d(2), *widen(256, 256), nn.MaxPool2d(2), Block(256, 256)]
    return named(body=nn.Sequential(*first, *second), **head(256))
