# refeval score -c configs/semantic.yaml
version: 1

predictions: ../examples/predicted-labels
truth: ../examples/voc     # a VOC root means its val list and SegmentationClass; or any folder of labels
classes: voc               # or ade20k, cityscapes, a number, or a YAML file
# list: val.txt            # only these ids

absent: skip               # which classes count in mIoU_image: skip, label or one
metrics: all               # adds mIoU_class, mIoU_torchmetrics and Boundary_IoU
# fold: 0                  # base, novel and harmonic means of a PASCAL-5i fold
# resize: nearest          # scale predictions to their label's size
# prediction_map: {1: 2, 2: 1}  # the model numbers its classes otherwise
