name: subbasal
display_name: subbasal
categories: [Segmentation, Annotation, Measurement]
contributions:
  commands:
    - id: subbasal.panel
      title: Segment, review and measure
      python_name: subbasal.napari.main_widget:MainWidget
    - id: subbasal.read
      title: Open corneal confocal scans or a study
      python_name: subbasal.napari.reader:get_reader
    - id: subbasal.sample
      title: Simulated scan
      python_name: subbasal.napari.reader:read_sample
    - id: subbasal.write
      title: Export frames and labels
      python_name: subbasal.napari.writer:write_export
  widgets:
    - command: subbasal.panel
      display_name: Corneal nerves
  readers:
    - command: subbasal.read
      accepts_directories: true
      filename_patterns:
        ["*.tif", "*.tiff", "*.jpg", "*.jpeg", "*.png", "*.bmp", "*.avi", "*.e2e", "*.sdb", "*.ndf"]
  writers:
    - command: subbasal.write
      display_name: subbasal export (a folder)
      layer_types: ["labels+", "image*", "points*", "shapes*", "vectors*", "surface*", "tracks*"]
      filename_extensions: []
  sample_data:
    - command: subbasal.sample
      key: scan
      display_name: Simulated corneal scan
