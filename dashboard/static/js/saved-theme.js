// Not a module, so that it runs before the first paint and a dark room gets no white flash.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
