// Gives a test program Node's environment, which Emscripten hides.
Module["preRun"] = () => Object.assign(ENV, process.env);
