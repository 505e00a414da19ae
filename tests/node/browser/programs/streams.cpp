// Uses C++'s streams, files and random numbers, and answers one line after another.

#include <cmath>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <random>
#include <string>

int main() {
  const unsigned seed = std::random_device()();
  for (std::string line; std::getline(std::cin, line);) {
    std::mt19937 generator(seed);
    std::normal_distribution<double> noise(std::stod(line.substr(2)));
    std::fstream file("/tmp/draws", std::ios::in | std::ios::out | std::ios::trunc);
    for (int index = 0; index < 5000; index++) file << std::setprecision(17) << noise(generator) << '\n';
    const double size = file.tellp();
    double sum = 0;
    file.seekg(0);
    for (double value; file >> value;) sum += std::tanh(value);
    std::cout << std::setprecision(17) << "residuals = " << sum << ' ' << size << std::endl;
  }
}
