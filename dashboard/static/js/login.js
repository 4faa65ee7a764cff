import { send } from "./core/api.js";

const form = document.querySelector("form");
form.onsubmit = async (event) => {
  event.preventDefault();
  try {
    await send("POST", "session", Object.fromEntries(new FormData(form)));
    location.replace(`/${location.hash}`);
  } catch (error) {
    form.querySelector(".refusal").textContent = error.message;
  }
};
