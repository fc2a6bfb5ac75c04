// lobula._core, which the Python files beside it wrap. Its types are in lobula/_core.pyi.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "../cli/json.h"
#include "arrays.h"
#include "lobula/lobula.h"
#include "tracking.h"

namespace lobula::python {
namespace {

namespace fs = std::filesystem;

/// A NumPy array or a GpuArray, its colours, and its axis of channels.
using Frame = std::tuple<py::object, std::string, int>;
/// Each is a NumPy array or a GpuArray.
using Arrays = std::map<std::string, py::object>;
using Sides = std::optional<std::array<int, 2>>;

using Unlocked = py::call_guard<py::gil_scoped_release>;

template <class Work>
auto without_gil(const Work& work) {
  const py::gil_scoped_release released;
  return work();
}

/// File names and labels need not be UTF-8.
py::object text_of(std::string_view text) { return py::bytes(text).attr("decode")("utf-8", "replace"); }

/// Skips the work once Python is ending, for a daemon thread's call may outlast it.
template <class Work>
void with_gil(const Work& work) {
  if (Py_IsInitialized() == 0) return;
  const py::gil_scoped_acquire held;
  work();
}

void log_at(const char* level, std::string_view sentence) {
  with_gil([&] { py::module_::import("logging").attr("getLogger")("lobula").attr(level)("%s", text_of(sentence)); });
}

void log_warning(std::string_view sentence) { log_at("warning", sentence); }

/// A Progress that lets Ctrl-C through.
void check_signals(std::string_view /*task*/, std::size_t /*done*/, std::size_t /*total*/) {
  with_gil([] {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
}

void translate_error(std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param): pybind11's signature.
  const auto set = [](const char* type, const Error& error) {
    py::set_error(py::module_::import("lobula._errors").attr(type), text_of(error.what()));
  };
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const ModelError& error) {
    set("ModelError", error);
  } catch (const InputError& error) {
    set("InputError", error);
  } catch (const DeviceError& error) {
    set("DeviceError", error);
  } catch (const FileError& error) {
    set("FileError", error);
  } catch (const Error& error) {
    set("Error", error);
  }
}

/// A model's threads and its GPU context do not survive fork(), so a child may neither run nor destroy it.
class ProcessModel {
 public:
  ProcessModel(const fs::path& source, const ModelOptions& options)
      : model_(std::make_unique<Model>(source.string(), options)) {}
  ~ProcessModel() {
    if (process_ != getpid()) std::ignore = model_.release();
  }

  const Model& get() const {
    if (process_ != getpid())
      throw DeviceError("the model was loaded before this process was forked; load it here, or use threads");
    return *model_;
  }

 private:
  std::unique_ptr<Model> model_;
  pid_t process_ = getpid();
};

template <class Enum>
Enum choose(const std::string& option, const std::string& text, std::initializer_list<Enum> choices) {
  std::string list;
  for (const Enum choice : choices) {
    if (to_string(choice) == text) return choice;
    list.append(list.empty() ? "" : "|").append(to_string(choice));
  }
  throw InputError(option + " takes " + list + ", not '" + text + "'");
}

std::optional<Size> size_of(const Sides& sides) {
  return sides ? std::optional(Size{(*sides)[0], (*sides)[1]}) : std::nullopt;
}

/// Reads keyword arguments. One that is missing or None leaves its target alone.
class Keywords {
 public:
  explicit Keywords(const py::dict& given) : left_(py::reinterpret_steal<py::dict>(PyDict_Copy(given.ptr()))) {}

  template <class T>
  void take(const char* name, T& target, const char* expected) {
    if (left_.empty() || !left_.contains(name)) return;
    const py::object value = left_[name];
    PyDict_DelItemString(left_.ptr(), name);
    try {
      if (!value.is_none()) target = value.cast<T>();
    } catch (const py::cast_error&) {
      throw InputError(std::string(name) + " takes " + expected + ", not " + std::string(py::repr(value)));
    }
  }

  void finish() const {
    if (!left_.empty())
      throw py::type_error("unexpected keyword argument " + std::string(py::repr(left_.begin()->first)));
  }

 private:
  py::dict left_;
};

ModelOptions model_options(const py::dict& given, bool timing_only) {
  ModelOptions options{.calibration = {.timing_only = timing_only}, .notice = log_warning};
  std::string precision = "auto";
  std::optional<std::string> pad;
  Sides size;
  Keywords keywords(given);
  keywords.take("device", options.device, "a name such as 'cpu' or 'cuda:0'");
  keywords.take("precision", precision, "a name such as 'fp16'");
  keywords.take("threads", options.threads, "a whole number");
  keywords.take("size", size, "a side, or (width, height)");
  keywords.take("head", options.head, "a name");
  keywords.take("pad", pad, "'full' or 'minimal'");
  keywords.take("labels", options.labels, "the path of a text file");
  keywords.take("weights", options.weights, "a path");
  keywords.take("cfg", options.cfg, "a path");
  keywords.take("outputs", options.outputs, "a list of names");
  keywords.take("tune", options.tune, "True or False");
  keywords.take("max_batch", options.max_batch, "a whole number");
  keywords.take("calibrate", options.calibration.source, "a path");
  keywords.take("max_loss", options.calibration.max_loss, "a number");
  keywords.take("trust_kernels", options.trust_kernels, "True or False");
  keywords.finish();
  options.precision =
      choose("precision", precision, {Precision::Auto, Precision::Fp32, Precision::Fp16, Precision::Int8});
  options.size = size_of(size);
  if (pad) options.padding = choose("pad", *pad, {Padding::Full, Padding::Minimal});
  validate(options);
  return options;
}

RunOptions run_options(const py::dict& given) {
  RunOptions options;
  bool tile = false;
  Sides tile_size;
  std::optional<float> tile_overlap;
  Keywords keywords(given);
  keywords.take("conf", options.conf, "a number");
  keywords.take("iou", options.iou, "a number");
  keywords.take("top", options.top, "a whole number");
  keywords.take("tile", tile, "True or False");
  keywords.take("tile_size", tile_size, "a side, or (width, height)");
  keywords.take("tile_overlap", tile_overlap, "a number");
  keywords.finish();
  if (tile || tile_size || tile_overlap)
    options.tile = Tiling{size_of(tile_size), tile_overlap.value_or(Tiling{}.overlap)};
  validate(options);
  return options;
}

PictureView view_of_frame(const Frame& frame) {
  const auto& [pixels, color, channel_axis] = frame;
  return picture_view(array_from(pixels), channel_axis, color);
}

std::vector<PictureView> views_of(const std::vector<Frame>& frames) {
  std::vector<PictureView> views(frames.size());
  std::ranges::transform(frames, views.begin(), view_of_frame);
  return views;
}

/// The array owns the pixels.
py::array array_of(Picture picture) {
  const py::object owner = py::cast(std::move(picture));
  const auto& kept = owner.cast<const Picture&>();
  return py::array_t<std::uint8_t>({kept.height(), kept.width(), 3}, kept.row(0), owner);
}

/// The array owns the elements.
py::array array_of(const Tensor& tensor) {
  return {py::dtype(std::string(to_string(tensor.type()))), tensor.shape(), tensor.bytes().data(), py::cast(tensor)};
}

NamedTensors tensors_of(const Arrays& arrays) {
  NamedTensors tensors;
  for (const auto& [name, array] : arrays) {
    const TensorView view = tensor_view(array_from(array), "input '" + name + "'");
    if (view.memory != Memory::Host) throw InputError("the reference reads host memory; copy '" + name + "' there");
    const std::span bytes = (tensors[name] = Tensor(view.type, view.shape)).bytes();
    std::copy_n(static_cast<const std::byte*>(view.data), bytes.size(), bytes.begin());
  }
  return tensors;
}

Bindings bindings_of(const Arrays& inputs, const Arrays& outputs) {
  Bindings bindings;
  for (const auto& [name, array] : inputs)
    bindings.inputs[name] = tensor_view(array_from(array), "input '" + name + "'");
  for (const auto& [name, given] : outputs) {
    const Array array = array_from(given);
    if (!array.writable) throw InputError("output '" + name + "' is read-only; give a tensor that may be written");
    bindings.outputs[name] = tensor_view(array, "output '" + name + "'");
  }
  return bindings;
}

/// A caller in Python is not told the shapes that were written, so each tensor must have its output's own.
void require_shape(const Bindings& bindings, const std::string& name, const Shape& shape) {
  const auto view = bindings.outputs.find(name);
  if (view != bindings.outputs.end() && view->second.shape != shape)
    throw InputError("output '" + name + "' has the shape " + to_string(shape) + ", not " +
                     to_string(view->second.shape) + "; give a tensor of that shape, or leave it out");
}

/// In the model's order, with None for an output that went to one of `outputs`.
py::dict run_network(const ProcessModel& model, const Arrays& inputs, const Arrays& outputs) {
  const Bindings bindings = bindings_of(inputs, outputs);
  const NetworkResult result = without_gil([&] { return model.get().run_bindings(bindings); });
  for (const auto& [name, shape] : result.shapes) require_shape(bindings, name, shape);
  py::dict named;
  for (const TensorInfo& output : model.get().description().outputs) {
    const auto fetched = result.tensors.find(output.name);
    named[text_of(output.name)] = fetched != result.tensors.end() ? array_of(fetched->second) : py::object(py::none());
  }
  return named;
}

template <class T>
py::array array_of(const std::vector<T>& values) {
  return py::array_t<T>(static_cast<py::ssize_t>(values.size()), values.data());
}

/// A flat array of what `add` appends for each detection.
template <class T, class Add>
py::array gather(const Result& result, const Add& add) {
  std::vector<T> values;
  for (const Detection& found : result.detections) add(values, found);
  return array_of(values);
}

/// One member of each detection, or of each class.
template <class T>
std::vector<T> column(const Result& result, T Detection::*of_detection, T ClassScore::*of_class) {
  std::vector<T> values;
  for (const Detection& found : result.detections) values.push_back(found.*of_detection);
  for (const ClassScore& best : result.classes) values.push_back(best.*of_class);
  return values;
}

py::list names_of(const Result& result) {
  py::list names;
  for (const std::string& name : column(result, &Detection::name, &ClassScore::name)) names.append(text_of(name));
  return names;
}

py::array_t<bool> masks_of(const Result& result) {
  const py::tuple shape = py::make_tuple(result.detections.size(), result.height, result.width);
  py::array_t<bool> masks = py::module_::import("numpy").attr("zeros")(shape, "bool");
  for (std::size_t i = 0; i < result.detections.size(); ++i) {
    const std::optional<Mask>& mask = result.detections[i].mask;
    for (int y = 0; mask && mask->width > 0 && y < mask->height; ++y)
      std::copy_n(mask->pixels.begin() + std::ptrdiff_t{y} * mask->width, mask->width,
                  masks.mutable_data(i, mask->top + y, mask->left));
  }
  return masks;
}

void add_box(std::vector<float>& values, const Detection& found) {
  values.insert(values.end(), found.box.begin(), found.box.end());
}

void add_keypoints(std::vector<float>& values, const Detection& found) {
  for (const Keypoint& point : found.keypoints)
    values.insert(values.end(), {point.x, point.y, point.score.value_or(1)});
}

void add_xywhr(std::vector<float>& values, const Detection& found) {
  const auto [x, y, width, height, angle] = found.xywhr.value();
  values.insert(values.end(), {x, y, width, height, angle});
}

void add_corners(std::vector<float>& values, const Detection& found) {
  for (const auto& [x, y] : found.xywhr.value().corners()) values.insert(values.end(), {x, y});
}

void bind_results(py::module_& module) {
  py::class_<Result>(module, "Result")
      .def_readonly("width", &Result::width)
      .def_readonly("height", &Result::height)
      .def_readonly("truncated", &Result::truncated)
      .def("names", names_of)
      .def("scores", [](const Result& self) { return array_of(column(self, &Detection::score, &ClassScore::score)); })
      .def("class_ids",
           [](const Result& self) { return array_of(column(self, &Detection::class_id, &ClassScore::class_id)); })
      .def("boxes", [](const Result& self) { return gather<float>(self, add_box); })
      .def("keypoints", [](const Result& self) { return gather<float>(self, add_keypoints); })
      .def("xywhr", [](const Result& self) { return gather<float>(self, add_xywhr); })
      .def("corners", [](const Result& self) { return gather<float>(self, add_corners); })
      .def("masks", masks_of)
      .def("class_map", [](const Result& self) { return array_of(self.class_map); })
      .def("matte", [](const Result& self) { return array_of(self.matte); })
      .def(
          "json", [](const Result& self, const fs::path& path) { return cli::to_json(path, self); }, Unlocked())
      .def("draw", [](const Result& self, const Frame& frame) {
        const PictureView view = view_of_frame(frame);
        return array_of(without_gil([&] { return draw(view, self); }));
      });
}

void bind_pictures(py::module_& module) {
  const py::class_<Picture> owner_of_pixels(module, "Picture");
  module.def("read_picture",
             [](const fs::path& path) { return array_of(without_gil([&] { return read_picture(path); })); });
  module.def("decode_picture", [](std::string_view bytes) {
    return array_of(without_gil([&] { return decode_picture(std::as_bytes(std::span(bytes))); }));
  });
  module.def("encode_picture", [](const Frame& frame, std::string_view extension) {
    const PictureView view = view_of_frame(frame);
    return py::bytes(without_gil([&] { return encode_picture(view, extension); }));
  });
  module.def("write_picture", [](const fs::path& path, const Frame& frame) {
    const PictureView view = view_of_frame(frame);
    without_gil([&] { write_picture(path, view); });
  });
}

Array gpu_array(std::uintptr_t data, const std::string& type, const Shape& shape, const std::optional<Shape>& strides,
                std::uintptr_t stream, bool writable, const py::object& owner) {
  const auto element_bytes = static_cast<std::int64_t>(lobula::size_of(type_named(type, "the CUDA array")));
  if ((strides && strides->size() != shape.size()) || std::ranges::any_of(shape, [](auto size) { return size < 0; }))
    throw InputError("the CUDA array's shape has a negative size, or not one stride for each axis");
  return {data, type, shape, strides.value_or(row_major_strides(shape, element_bytes)), stream, writable, owner};
}

void bind_tensors(py::module_& module) {
  const py::class_<Tensor> owner_of_elements(module, "Tensor");
  py::class_<Array>(module, "GpuArray")
      .def(py::init(&gpu_array))
      .def_readonly("dtype", &Array::type)
      .def_property_readonly("shape", [](const Array& self) { return py::tuple(py::cast(self.shape)); });
  module.def("from_capsule", from_capsule);
  module.def("from_exchange", from_exchange);
}

std::vector<Result> run_pictures(const ProcessModel& model, const std::vector<Frame>& frames,
                                 const RunOptions& options) {
  const std::vector<PictureView> views = views_of(frames);
  return without_gil([&] { return model.get().run(views, options); });
}

/// What a program in C++ would wait for the same call, against which Python's cost is measured.
double seconds_in_cpp(const ProcessModel& model, const std::vector<Frame>& frames, const RunOptions& options) {
  const std::vector<PictureView> views = views_of(frames);
  const Model& loaded = model.get();
  const py::gil_scoped_release released;
  const auto start = std::chrono::steady_clock::now();
  loaded.run(views, options);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void prepare(const ProcessModel& model, int batch, const Sides& picture) {
  model.get().prepare(batch, size_of(picture));
}

py::tuple device_of(const ProcessModel& model) {
  const DeviceInfo& device = model.get().device();
  return py::make_tuple(device.id, to_string(device.precision));
}

std::string bench(const ProcessModel& model, int batch, const std::string& scope, double seconds, bool profile,
                  const std::optional<Frame>& frame) {
  const BenchmarkOptions options{.batch = batch,
                                 .scope = choose("scope", scope, {Scope::Network, Scope::Pixels, Scope::Host}),
                                 .seconds = seconds,
                                 .profile = profile,
                                 .picture = frame ? std::optional(view_of_frame(*frame)) : std::nullopt};
  if (frame && options.scope == Scope::Network)
    throw InputError("the scope network takes no picture; use scope='pixels' or scope='host'");
  return without_gil([&] { return cli::to_json(model.get(), model.get().benchmark(options)); });
}

std::string score(const ProcessModel& model, const fs::path& images, const std::optional<fs::path>& coco,
                  const std::optional<fs::path>& yolo, const RunOptions& run, const std::vector<double>& sigmas,
                  const std::optional<fs::path>& save) {
  const EvalOptions options{images, coco.value_or(""), yolo.value_or(""), run,
                            sigmas, save.value_or(""), check_signals};
  const Evaluation evaluation = evaluate(model.get(), options);
  for (const std::string& note : evaluation.notes) log_at("info", note);
  return cli::to_json(evaluation);
}

std::string build_engine(const fs::path& source, const fs::path& output, const ModelOptions& model,
                         const std::vector<int>& batches, const std::vector<std::string>& targets) {
  return cli::to_json(output, build(source.string(), output, model, {batches, targets}));
}

std::string compare(const fs::path& source, const ModelOptions& model, const std::vector<Frame>& frames,
                    const std::vector<fs::path>& paths, const Arrays& tensors, const RunOptions& run,
                    std::optional<double> tolerance) {
  const VerifyOptions options{views_of(frames), tensors_of(tensors), run, tolerance};
  return without_gil([&] { return cli::to_json(verify(source.string(), model, options), paths); });
}

std::string inspect(const fs::path& source, const ModelOptions& model) {
  return cli::to_json(describe(source.string(), model));
}

void bind_models(py::module_& module) {
  py::class_<ModelOptions>(module, "ModelOptions").def(py::init(&model_options));
  py::class_<RunOptions>(module, "RunOptions").def(py::init(&run_options));
  py::class_<ProcessModel>(module, "Model")
      .def(py::init([](const fs::path& source, const ModelOptions& options) {
        return without_gil([&] { return std::make_unique<ProcessModel>(source, options); });
      }))
      .def("description", [](const ProcessModel& self) { return cli::to_json(self.get().description()); })
      .def("device", device_of)
      .def("run", run_pictures)
      .def("seconds_in_cpp", seconds_in_cpp)
      .def("prepare", prepare, Unlocked())
      .def("run_network", run_network)
      .def("bench", bench)
      .def("eval", score, Unlocked());
  module.def("build", build_engine, Unlocked());
  module.def("verify", compare);
  module.def("inspect", inspect, Unlocked());
}

}  // namespace
}  // namespace lobula::python

PYBIND11_MODULE(_core, module) {
  pybind11::register_local_exception_translator(lobula::python::translate_error);
  module.def("version", lobula::version);
  lobula::python::bind_pictures(module);
  lobula::python::bind_tensors(module);
  lobula::python::bind_results(module);
  lobula::python::bind_models(module);
  lobula::python::bind_tracking(module);
}
