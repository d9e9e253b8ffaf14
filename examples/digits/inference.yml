PreProcess:
  transform_ops:
  - ResizeImage:
      size: [8, 8]
  - NormalizeImage:
      scale: 0.00392156862745098
      mean: [0.0]
      std: [1.0]
  - ToCHWImage: null
PostProcess:
  Topk:
    label_list: [zero, one, two, three, four, five, six, seven, eight, nine]
