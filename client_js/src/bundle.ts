/** What the service serves at /client/stepwire.js: the core and the elements, in one module. */

import { configure } from "./element/index.js";

export * from "./core/index.js";
export * from "./element/index.js";

// One script tag is enough: the service is where the script came from.
const [, service] = /^(https?:.*)\/client\/stepwire\.js(?:[?#].*)?$/.exec(import.meta.url) ?? [];
if (service) configure({ url: service });
