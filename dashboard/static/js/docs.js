import { loadSession, session } from "./core/api.js";

await loadSession();
window.SwaggerUIBundle({
  url: "/api/openapi.json",
  dom_id: "#api",
  validatorUrl: null, // Or it would send the address to a public validator.
  requestInterceptor(request) {
    request.headers["X-CSRF-Token"] = session.csrf_token;
    return request;
  },
});
