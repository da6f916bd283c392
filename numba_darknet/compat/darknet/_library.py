"""`darknet.lib`: the same functions under their names in the C library."""

from types import SimpleNamespace

from numba_darknet.compat.darknet import _detections, _images, _networks

lib = SimpleNamespace(
    copy_image_from_bytes=_images.copy_image_from_bytes,
    cuda_set_device=_networks.set_gpu,
    do_nms_obj=_detections.do_nms_obj,
    do_nms_sort=_detections.do_nms_sort,
    free_batch_detections=_detections.free_batch_detections,
    free_detections=_detections.free_detections,
    free_image=_images.free_image,
    free_network_ptr=_networks.free_network_ptr,
    free_ptrs=_detections.free_ptrs,
    get_metadata=_networks.load_meta,
    get_network_boxes=_networks.get_network_boxes,
    init_cpu=_networks.init_cpu,
    letterbox_image=_images.letterbox_image,
    load_image_color=_images.load_image,
    load_network=_networks.load_net,
    load_network_custom=_networks.load_net_custom,
    make_image=_images.make_image,
    make_network_boxes=_networks.make_network_boxes,
    network_height=_networks.network_height,
    network_predict=_networks.network_predict,
    network_predict_batch=_networks.network_predict_batch,
    network_predict_image=_networks.predict_image,
    network_predict_image_letterbox=_networks.predict_image_letterbox,
    network_predict_ptr=_networks.network_predict,
    network_width=_networks.network_width,
    reset_rnn=_networks.reset_rnn,
    rgbgr_image=_images.rgbgr_image,
)
