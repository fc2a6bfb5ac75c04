// _core.Tracker, which lobula/_tracker.py wraps. Its calls keep the GIL, so that threads take turns.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "lobula/track.h"

namespace lobula::python {

namespace py = pybind11;

/// One member of each track, as a flat array of Element.
template <class Element, class Member>
py::array column_of(const std::vector<Track>& tracks, Member Track::*member) {
  std::vector<Member> values;
  values.reserve(tracks.size());
  for (const Track& track : tracks) values.push_back(track.*member);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  return py::array_t<Element>(static_cast<py::ssize_t>(bytes.size() / sizeof(Element)),
                              reinterpret_cast<const Element*>(bytes.data()));
}

inline py::dict columns_of(const std::vector<Track>& tracks) {
  py::dict columns;
  columns["ids"] = column_of<std::int64_t>(tracks, &Track::id);
  columns["boxes"] = column_of<float>(tracks, &Track::box).reshape({std::ssize(tracks), py::ssize_t{4}});
  columns["scores"] = column_of<float>(tracks, &Track::score);
  columns["class_ids"] = column_of<int>(tracks, &Track::class_id);
  columns["detections"] = column_of<int>(tracks, &Track::detection);
  columns["velocities"] = column_of<float>(tracks, &Track::velocity).reshape({std::ssize(tracks), py::ssize_t{2}});
  columns["first_seen"] = column_of<double>(tracks, &Track::first_seen);
  columns["last_seen"] = column_of<double>(tracks, &Track::last_seen);
  return columns;
}

inline py::dict update_tracker(Tracker& tracker, const py::array_t<float>& boxes, const py::array_t<float>& scores,
                               const py::array_t<int>& class_ids, double time) {
  std::vector<Detection> detections(scores.size());
  for (py::ssize_t i = 0; i < scores.size(); ++i)
    detections[i] = {.class_id = class_ids.at(i),
                     .score = scores.at(i),
                     .box = {boxes.at(i, 0), boxes.at(i, 1), boxes.at(i, 2), boxes.at(i, 3)}};
  return columns_of(tracker.update(detections, time));
}

inline void bind_tracking(py::module_& module) {
  py::class_<Tracker>(module, "Tracker")
      .def(py::init([](float high, float low, float iou, int hits, double coast, double lost, bool separate) {
        return Tracker({high, low, iou, hits, coast, lost, separate});
      }))
      .def("update", update_tracker)
      .def("predict", [](const Tracker& self, double time) { return columns_of(self.predict(time)); })
      .def("ended", [](const Tracker& self) { return std::vector(self.ended().begin(), self.ended().end()); })
      .def("reset", &Tracker::reset);
}

}  // namespace lobula::python
