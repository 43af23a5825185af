def test_artifact_outliner_stores_outline_with_its_frame(study_driver, study):
    outline = ((10, 10), (10, 90), (60, 50))
    study_driver.trigger_more_action("Outline")
    shapes_layer = study_driver.viewer.layers["compression artifacts"]
    shapes_layer.add_polygons([list(outline)])
    study_driver.controller.go_to_frame(1)
    assert shapes_layer.data == []
    study_driver.reopen_path(study.path)
    states = study_driver.session.states
    assert (states[0].annotations.artifacts, states[1].annotations.artifacts) == ((outline,), ())
